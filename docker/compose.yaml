# Settings and API keys go in docker/.env: see docs/deployment.md.
name: parlour

x-parlour: &parlour
  image: parlour
  build: {context: .., dockerfile: docker/Dockerfile, args: [PARLOUR_COMMIT]}
  restart: unless-stopped
  init: true
  env_file: [{path: .env, required: false}]
  environment:
    PARLOUR_URL: ${PARLOUR_URL:?Set the public https address}
    PARLOUR_SECRET_KEY: ${PARLOUR_SECRET_KEY:?Set 50 or more random characters}
    DATABASE_URL: postgres://parlour:${POSTGRES_PASSWORD:?Set a password of letters and digits}@postgres/parlour
    REDIS_URL: redis://redis:6379/0
    FORWARDED_ALLOW_IPS: "*" # Only the proxy publishes a port.
  volumes: [storage:/storage, models:/models]
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_started}

x-gpu-0: &gpu-0
  resources: {reservations: {devices: [{driver: nvidia, device_ids: ["0"], capabilities: [gpu]}]}}
x-gpu-1: &gpu-1
  resources: {reservations: {devices: [{driver: nvidia, device_ids: ["1"], capabilities: [gpu]}]}}

services:
  web:
    <<: *parlour
    command: parlour web --host 0.0.0.0 --port 8000
    deploy: {replicas: 2}
  clock: {<<: *parlour, command: parlour clock}
  live: {<<: *parlour, command: parlour worker live}
  models: {<<: *parlour, command: parlour worker models}
  batch: {<<: *parlour, command: parlour worker batch}
  train: {<<: *parlour, command: parlour worker train, profiles: [cpu]}
  train-gpu:
    <<: *parlour
    command: parlour worker train
    profiles: [gpu]
    deploy: *gpu-0
    volumes: [storage:/storage, models:/models, gpu-claims:/tmp] # So that replicas take turns at a GPU.

  vllm:
    image: vllm/vllm-openai:v0.36.0
    profiles: [gpu]
    restart: unless-stopped
    # The arguments of `parlour serve` that training requires, plus LoRA adapter limits.
    command: >-
      Qwen/Qwen2.5-7B-Instruct --host 0.0.0.0 --port 8001 --tensor-parallel-size 1 --load-format safetensors
      --generation-config vllm --enable-prefix-caching --enable-prompt-tokens-details
      --structured-outputs-config '{"backend": "guidance", "disable_any_whitespace": true}'
      --enable-lora --max-loras 4 --max-lora-rank 64
    environment:
      VLLM_ALLOW_RUNTIME_LORA_UPDATING: "1"
      VLLM_NO_USAGE_STATS: "1"
      HF_TOKEN: ${HF_TOKEN:-} # For gated models.
    ipc: host
    volumes: ["storage:/storage:ro", vllm:/root/.cache]
    deploy: *gpu-1

  postgres:
    image: postgres:17
    restart: unless-stopped
    command: postgres -c max_connections=200
    environment:
      POSTGRES_USER: parlour
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck: {test: pg_isready -h localhost -U parlour, interval: 2s, retries: 30}
  redis:
    image: redis:8
    restart: unless-stopped
    command: redis-server --save "" # Nothing in it has to survive.
  proxy:
    image: caddy:2
    restart: unless-stopped
    ports: ["80:80", "443:443"]
    environment:
      PARLOUR_URL: ${PARLOUR_URL}
    volumes: ["./Caddyfile:/etc/caddy/Caddyfile:ro", certificates:/data]
    depends_on: [web]

volumes: {storage: {}, models: {}, vllm: {}, gpu-claims: {}, postgres: {}, certificates: {}}
