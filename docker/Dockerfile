# docker build -f docker/Dockerfile --build-arg PARLOUR_COMMIT=$(git rev-parse HEAD) .
FROM python:3.15-slim
RUN useradd --create-home parlour && install -d -o parlour /data /storage /models
COPY . /source
ARG PARLOUR_COMMIT
RUN pip install --no-cache-dir '/source[train,server]'
USER parlour
ENV PARLOUR_HOME=/data PARLOUR_STORAGE=/storage HF_HOME=/models PYTHONUNBUFFERED=1
CMD ["parlour", "web", "--host", "0.0.0.0"]
