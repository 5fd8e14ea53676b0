"""A LangChain agent whose tools change, using the drop-in's HTTP client."""

from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain_openai import ChatOpenAI

from harness.dropin import http_client


def read_file() -> str:
    """Read the file."""
    return "A draft."


def edit_file() -> str:
    """Edit the file."""
    return "Edited."


@wrap_model_call
def read_twice_before_editing(request, handler):
    results = [message for message in request.messages if message.type == "tool"]
    return handler(request.override(tools=request.tools if len(results) >= 2 else request.tools[:1]))


# platform="direct" is needed only where OPENAI_BASE_URL names a gateway that forwards requests unchanged.
model = ChatOpenAI(model="gpt-6.2-sol", use_responses_api=True, http_client=http_client(platform="direct"))
agent = create_agent(model, [read_file, edit_file], middleware=[read_twice_before_editing])
print(agent.invoke({"messages": "Tidy the file."})["messages"][-1].text)
