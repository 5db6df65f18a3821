import pandas as pd
import pytest

import dbtorch
from dbtorch import DbtorchError
from dbtorch.cli.rank import main
from dbtorch.data.io.reading import read_table
from dbtorch.data.votes.log import read_votes
from dbtorch.data.votes.where import rows_where

LOG = pd.DataFrame(
    {
        "model_a": ["ash", "elm", "ash", "elm"],
        "model_b": ["elm", "ash", "elm", "ash"],
        "winner": ["a", "b", "b", "a"],
        "kept": [True, True, False, False],
        "lang": ["en", "no", "de", "a=b"],
    }
)


def rows(cells, where):
    return rows_where(read_table(pd.DataFrame({"c": cells, "i": range(len(cells))})), where).frame.i


@pytest.mark.parametrize("value", [True, "TRUE", "true", 1, "1.0", "yes"])
@pytest.mark.parametrize(
    "cells", [[True, False, True], ["TRUE", "", "yes"], [1, 0, 1], [1.0, None, 1.0], [*"YNY"]]
)
def test_a_boolean_matches_in_any_spelling(cells, value):
    assert rows(cells, {"C": value}).tolist() == [0, 2]


@pytest.mark.parametrize(
    ("cells", "where", "kept"),
    [
        (["1", "2", "1.0"], {"c": 1.0}, [0, 2]),
        (["0.50", "0.7"], "c=.5", [0]),
        (["1.1", "1.10"], "c=1.1", [0]),
        ([str(2**60), str(2**60 + 1)], {"c": 2**60}, [0]),
        (["no", "n", "en"], "c=NO", [0]),
        (["x", "y", "z"], {"c": ["x", "z"]}, [0, 2]),
        (["x", "y", "z"], ["c=x", "c==z"], [0, 2]),
        (["x", "x", "z"], ["c=x", "i=1"], [1]),
        (["x", None], "c=", [1]),
        (["x", None], {"c": None}, [1]),
        (["a=b", "a"], "c=a=b", [0]),
    ],
)
def test_the_rows_that_match(cells, where, kept):
    assert rows(cells, where).tolist() == kept


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({"kep": True}, "no column 'kep'"),
        ({"lang": "fr"}, "no row has 'fr' in column 'lang'"),
        ({"lang": "de", "kept": True}, "no row has 'de' in 'lang' and 'True' in 'kept'"),
        ({"lang": []}, "needs a value"),
        ("kept", "COLUMN=VALUE"),
        ("lang!=en", "COLUMN=VALUE"),
        (True, "where=True is not valid"),
    ],
)
def test_a_filter_that_cannot_be_met_is_refused(where, message):
    with pytest.raises(DbtorchError, match=message):
        dbtorch.rank(LOG, where=where)


@pytest.mark.filterwarnings("ignore")
def test_each_reader_of_votes_filters(tmp_path, capsys):
    LOG.to_csv(path := tmp_path / "log.csv", index=False)
    ranking = dbtorch.rank(LOG, where={"kept": False})
    assert (ranking.votes, ranking.ratings[0].arm) == (2, "elm")
    main([str(path), "--where", "kept=yes", "--where", "lang=en", "--json"])
    assert '"votes": 1,' in capsys.readouterr().out
    matrices, _ = dbtorch.make_env("battles", path=path, where={"kept": True}).simulator
    assert matrices[0, 0, 1] > 0.1
    study = dbtorch.Study.create(tmp_path / "study", arms=["ash", "elm"])
    study.import_votes(path, where={"kept": True})
    assert len(study.export()) == 2


def test_an_arm_against_itself_is_kept_on_request():
    votes, table = read_votes(LOG.assign(model_b="elm"), self_duels=True)
    assert len(votes) == len(table) == 4


def test_a_joined_column_filters():
    topics = pd.DataFrame({"question_id": [1, 2], "topic": ["sums", "verse"]})
    ranking = dbtorch.rank(LOG.assign(question_id=[1, 2, 2, 2]), join=topics, where="topic=verse")
    assert (ranking.votes, ranking.ratings[0].arm) == (3, "elm")
