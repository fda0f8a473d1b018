import pytest


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    def applies(item):
        mark = item.get_closest_marker("only_if")
        return mark is None or mark.args[0](item.callspec.params["row"])

    items[:] = filter(applies, items)
