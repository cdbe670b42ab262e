import pytest

from smdrepro.report.parameters import InputError
from smdrepro.runner.settings import Settings, gather_settings


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "eta: 1e-3\r\nlabel: né\r\ngrid:\r\n  seed: [1, 2]\r\n",
        '{\n\t"eta": 1e-3,\n\t"label": "né",\n\t"grid": {"seed": [1, 2]}\n}',
    ],
)
def test_parameter_files_as_people_save_them(tmp_path, text, encoding):
    path = tmp_path / "paramètres.yaml"
    path.write_bytes(text.encode(encoding))
    settings = gather_settings([path], {})
    assert settings.fixed == {"eta": "1e-3", "label": "né"}
    assert settings.grid == {"seed": ["1", "2"]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"eta = 1", "name: value"),
        (b"eta: 1\neta: 2", "duplicate"),
        ("label: né\n".encode("cp1252"), "UTF-8"),
        (b"grid: [1, 2]", "indented"),
        (b"grid:\n  seed: []", "no values for seed"),
        (b"seed: 1\ngrid:\n  seed: [2]", "both"),
    ],
)
def test_a_bad_parameter_file_is_named(tmp_path, content, message):
    path = tmp_path / "bad.yaml"
    path.write_bytes(content)
    with pytest.raises(InputError, match=f"(?s)bad.yaml.*{message}"):
        gather_settings([path], {})


def test_the_command_line_wins_over_a_file_and_its_grid(tmp_path):
    path = tmp_path / "grid.yaml"
    path.write_text("eta: 1\ngrid:\n  seed: [1, 2]")
    settings = gather_settings([path], {"eta": "2", "seed": "3"})
    assert (settings.fixed, settings.grid) == ({"eta": "2", "seed": "3"}, {})


@pytest.mark.parametrize("content", [b"", b"\xef\xbb\xbf\r\n", b"# seed: 3\n", b"---\n", b"{}"])
def test_an_empty_file_sets_nothing(tmp_path, content):
    path = tmp_path / "empty.yaml"
    path.write_bytes(content)
    assert gather_settings([path], {}) == Settings()
