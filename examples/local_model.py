"""A local model follows an offer and a retraction. docs/guides/local-models.md shows how to start it."""

from harness import Session


def get_weather(city: str) -> str:
    """Get the current weather in a city."""
    print(f"get_weather({city!r})")
    return "18 C and sunny"


def weather_report(city: str) -> str:
    """Report the weather in a city now."""
    print(f"weather_report({city!r})")
    return "7 C with sleet"


def stock_price(symbol: str) -> str:
    """Get the latest price of a stock."""
    print(f"stock_price({symbol!r})")
    return "418 dollars"


def ask_after_change(session: Session, question: str, fact: str) -> None:
    """Ask a question, and report from the server's token counts whether the earlier prompt was read again."""
    earlier_count = len(session.requests)
    answer = session.run(question)
    before, after, *later = session.requests[earlier_count - 1 :]
    print(f"The answer says {fact}:", fact in answer.text)
    print("Requests:", 1 + len(later))
    print("The whole earlier prompt came from the cache:", after.bill.usage.cache_read >= before.bill.usage.prompt)


with Session("llama-cpp:granite", tools=[get_weather, weather_report], options={"temperature": 0}) as session:
    session.run("What is the weather in Paris?")

    session.retract(get_weather)
    ask_after_change(session, "What is the weather in Oslo?", "7")

    session.offer(stock_price)
    ask_after_change(session, "What is the price of MSFT stock?", "418")

# Prints:
# get_weather('Paris')
# weather_report('Oslo')
# The answer says 7: True
# Requests: 2
# The whole earlier prompt came from the cache: True
# stock_price('MSFT')
# The answer says 418: True
# Requests: 2
# The whole earlier prompt came from the cache: True
