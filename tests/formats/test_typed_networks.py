import json

import pytest

import partitioner as pt

TOML = """\
bandwidth = "100 Mbit/s"
shared = true

[[devices]]
name = "caméra"  # it's [[[outside
rate = 8e9

[[devices]]
name = "box"
memory = "1 GiB"

[[links]]
between = ["caméra", "box"]
bandwidth = 1_000_000
"""
NETWORK = pt.Network(
    [pt.Device("caméra", 8e9), pt.Device("box", memory=2**30)],
    12.5e6,
    links=[pt.Link(("caméra", "box"), 1e6)],
    shared=True,
)
JSON = json.dumps(NETWORK.to_dict(), ensure_ascii=False, indent=1)

VARIANTS = {
    "clean": lambda text: text,
    "byte order mark": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "Windows": lambda text: text.replace("\n", "\r\n").encode("cp1252"),
    "no-break spaces": lambda text: text.replace(" ", "\u00a0"),
    "one decomposed accent": lambda text: text.replace("é", "e\u0301", 1),
    "code fence": lambda text: f"```text\n{text}\n```\n",
}


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(
    ("name", "text"), [("a.TOML", TOML), ("a.json", JSON)], ids=["toml", "json"]
)
def test_a_network_as_people_save_it_is_the_same(variant, name, text, load):
    assert load(VARIANTS[variant](text), name, "network") == NETWORK


@pytest.mark.parametrize("version", ["1.0", '"1"'])
def test_the_version_may_be_spelt_as_other_tools_do(version, load):
    assert (
        load(JSON.replace('"version": 1', f'"version": {version}'), "a.json", "network") == NETWORK
    )


@pytest.mark.parametrize(
    ("name", "text"), [("a.toml", TOML), ("a.json", JSON)], ids=["toml", "json"]
)
def test_names_keep_what_would_be_syntax_outside_quotes(name, text, load):
    odd = '\\"\u00a0#' + "[." * 99 + "\\"
    network = load(text.replace('"box"', json.dumps(odd, ensure_ascii=False)), name, "network")
    assert network.devices[1].name == odd


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("8e9", "8 GFLOPS", ["line 6", "rate = 8 GFLOPS", "in quotes"]),
        ("8e9", "8,5", ["line 6", "decimal point"]),
        ('"1 GiB"', "“1 GiB”", ["line 10", "straight quotes"]),
        ("true", "True", ["line 2", "true or false"]),
        ("[[links]]", "[links]", ["[[links]]"]),
        ("[[devices]]", "[devices]", ["[[devices]]"]),
        ("rate", "rates", ["devices[0]", "mean 'rate'"]),
        ("rate", "bandwidth", ["devices[0]", "top of the file"]),
        ("8e9", "2024-01-01", ["caméra", "rate"]),
        ("8e9", "nan", ["caméra", "NaN"]),
        pytest.param("8e9", "9" * 5000, ["digits"], id="endless digits"),
    ],
)
def test_a_mistake_in_toml_names_the_place_and_the_fix(old, new, words, refusal):
    cause = refusal(TOML.replace(old, new), "a.toml", "network")
    assert [word for word in words if word not in cause] == [], cause
