"""OpenTelemetry spans appear once a tracer provider is set. Needs `pip install opentelemetry-sdk`."""

from opentelemetry import trace
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider

from harness import Session, Tool
from harness.testing import Call, Simulator


class Printer(SpanProcessor):
    def on_end(self, span):
        if span.instrumentation_scope.name == "harness":
            print(span.name, *span.attributes.get("harness.tools.offered", ()), sep=" +")


provider = TracerProvider()
provider.add_span_processor(Printer())
trace.set_tracer_provider(provider)
with (
    Simulator() as sim,
    Session("gpt-6.2-sol", tools=[Tool("ping", handler=lambda: "pong")], **sim.connection) as session,
):
    sim.script(Call("ping"), "It answers.")
    session.run("Is it up?")

# Prints:
# chat gpt-6.2-sol +ping
# execute_tool ping
# chat gpt-6.2-sol
# invoke_agent
