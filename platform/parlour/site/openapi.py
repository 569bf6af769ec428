"""The OpenAPI schema and the API reference page, generated once per process."""

from functools import cache
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.renderers import OpenApiJsonRenderer


@cache
def build_openapi_document() -> dict[str, Any]:
    return SchemaGenerator().get_schema(public=True)


def serve_openapi_schema(request: HttpRequest) -> HttpResponse:
    document = OpenApiJsonRenderer().render(build_openapi_document(), renderer_context={})
    return HttpResponse(document, content_type=OpenApiJsonRenderer.media_type)


@cache
def list_operations() -> list[dict[str, Any]]:
    def get_schema_properties(body: dict[str, Any]) -> dict[str, Any]:
        reference = body.get("content", {}).get("application/json", {}).get("schema", {}).get("$ref", "")
        schemas = build_openapi_document()["components"]["schemas"]
        return schemas.get(reference.rpartition("/")[2], {}).get("properties", {})

    operations = [
        {
            "group": operation["tags"][0],
            "method": method.upper(),
            "path": path,
            "description": operation.get("description", ""),
            "query": [parameter for parameter in operation.get("parameters", []) if parameter["in"] == "query"],
            "takes": {
                name: field
                for name, field in get_schema_properties(operation.get("requestBody", {})).items()
                if not field.get("readOnly")
            },
            "gives": list(get_schema_properties(next(iter(operation["responses"].values())))),
        }
        for path, methods in build_openapi_document()["paths"].items()
        for method, operation in methods.items()
    ]
    return sorted(operations, key=lambda operation: operation["group"])


def show_api_reference(request: HttpRequest) -> HttpResponse:
    return render(request, "site/api.html", {"operations": list_operations()})
