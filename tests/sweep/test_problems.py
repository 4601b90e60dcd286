import pytest

from pipeline.config.request import load_request
from pipeline.errors import ConfigError
from pipeline.sweep.problems import read_problems

PLAIN = "name,m,n,k,a_layout\nfirst,1760,64,32,column_major\nsecond,8,7000,16,row_major\n"
COLUMNS = {
    "problem.m": [1760, 8],
    "problem.n": [64, 7000],
    "problem.k": [32, 16],
    "tensors.A.layout": ["column_major", "row_major"],
}


@pytest.fixture(scope="module")
def gemm():
    return load_request(None).base


@pytest.fixture
def read(tmp_path, gemm):
    def read(text, encoding="utf-8"):
        (tmp_path / "list.csv").write_bytes(text.encode(encoding))
        return read_problems(tmp_path / "list.csv", gemm, max_rows=3)

    return read


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        PLAIN.replace(",", ";"),
        PLAIN.replace(",", "\t"),
        PLAIN.replace(",", ", "),
        "sep=;\n" + PLAIN.replace(",", ";"),
        PLAIN.replace("name,m,n,k,a_layout", "Name,M,N,K,A Layout"),
        PLAIN.replace("name,m,n,k,a_layout", "name,problem.m,n,k,tensors.A.layout"),
        PLAIN.replace("\n", "\n,,,,\n\n"),
        PLAIN.replace("\n", ",\n"),
        '"Shapes, by name",,,,\n\n' + PLAIN,
        PLAIN.replace("1760", '"1760"').replace("7000", "7000.00"),
    ],
)
def test_a_list_as_a_spreadsheet_saves_it_gives_the_same_problems(read, text):
    columns, names = read(text)
    assert (repr(columns), names) == (repr(COLUMNS), ["first", "second"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PLAIN.replace("1760", "1.760"), "line 2, problem.m: 1.760 is ambiguous"),
        (PLAIN.replace("1760", '"1,760"'), "line 2, problem.m: '1,760' is not a plain number"),
        (PLAIN.replace("1760", "1,760"), "line 2: 'column_major' is in column 6"),
        (PLAIN.replace("7000", ""), "line 3, problem.n: the cell is empty"),
        (PLAIN.replace("a_layout", "a_layuot"), "Did you mean A_layout"),
        (PLAIN.replace("n,k", "n,M"), "two columns set problem.m"),
        ("1,2,3\n", "no header row"),
        ("", "no header row"),
        ("m,n,k\n\n", "no problem below the header"),
        ("m\n1\n2\n3\n4\n", "limit of 3"),
    ],
)
def test_a_list_that_could_be_misread_is_refused_with_the_place(read, text, message):
    with pytest.raises(ConfigError, match=message):
        read(text)


def test_another_encoding_is_named(read):
    with pytest.raises(ConfigError, match="CSV UTF-8"):
        read(PLAIN, "utf-16")


def test_the_deepbench_list_is_read_whole(shared, gemm):
    columns, names = read_problems(shared / "shapes" / "deepbench.csv", gemm, max_rows=100)
    assert (len(names), names[0], columns["problem.m"][0]) == (48, "train_002", 1760)


@pytest.mark.parametrize(
    ("kernel", "header", "key"),
    [("gemm_grouped", "groups", "groups"), ("gemm", "With Bias", "with_bias"), ("conv2d", "groups", "groups")],
)
def test_a_column_may_name_any_problem_value_of_a_built_in(tmp_path, kernel, header, key):
    (tmp_path / "list.csv").write_text(f"k,{header}\n8,4\n")
    columns, _ = read_problems(tmp_path / "list.csv", load_request(None, [f"kernel={kernel}"]).base, max_rows=3)
    assert columns == {"problem.k": [8], f"problem.{key}": [4]}
