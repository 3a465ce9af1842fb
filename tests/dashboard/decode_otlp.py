"""Reads an OTLP/JSON request with OpenTelemetry's own types, and prints its spans as plain JSON."""

import base64
import json
import sys

from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue


def ids_as_base64(fields: dict[str, object]) -> dict[str, object]:
    """OTLP writes ids in hex, where protobuf's JSON has base64."""
    for key in fields.keys() & {"traceId", "spanId", "parentSpanId"}:
        fields[key] = base64.b64encode(bytes.fromhex(str(fields[key]))).decode()
    return fields


def plain(value: AnyValue) -> object:
    if value.HasField("array_value"):
        return [plain(item) for item in value.array_value.values]
    return getattr(value, value.WhichOneof("value"))


request = ParseDict(json.load(sys.stdin, object_hook=ids_as_base64), ExportTraceServiceRequest())
spans = [
    {
        "name": span.name,
        "kind": span.SpanKind.Name(span.kind),
        "trace": span.trace_id.hex(),
        "id": span.span_id.hex(),
        "parent": span.parent_span_id.hex(),
        "start": span.start_time_unix_nano,
        "end": span.end_time_unix_nano,
        "status": span.status.StatusCode.Name(span.status.code),
        **{pair.key: plain(pair.value) for pair in [*source.resource.attributes, *span.attributes]},
    }
    for source in request.resource_spans
    for scope in source.scope_spans
    for span in scope.spans
]
json.dump(spans, sys.stdout)
