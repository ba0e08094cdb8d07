import pytest

from qnx_workbench.debugger.live.places import Place, read_place


@pytest.mark.parametrize(
    ("typed", "place"),
    [
        ("pump.c:42", Place("pump.c", 42)),
        (" ./src/my pump.c : 42 ", Place("src/my pump.c", 42)),
        ("pump.c:42:7:", Place("pump.c", 42)),
        ("read_rate()", Place(function="read_rate")),
        ("pump.c:read_rate", Place("pump.c", function="read_rate")),
        ("io::Pump::~Pump", Place(function="io::Pump::~Pump")),
        ("Ring<int, 4>::push(int const&) const", Place(function="Ring<int, 4>::push(int const&) const")),
        ("Gain::operator()", Place(function="Gain::operator()")),
        ("(anonymous namespace)::helper", Place(function="(anonymous namespace)::helper")),
    ],
)
def test_places_as_people_type_them(typed, place):
    assert read_place(typed) == place
