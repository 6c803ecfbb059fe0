import pytest

from ascend_cli.base.errors import UsageError
from ascend_cli.hardware.families import SOCS, Family, family_of, parse_soc, soc_of, typical_soc


@pytest.mark.parametrize(
    ("typed", "name", "family", "version"),
    [
        ("310p3", "Ascend310P3", "310P", 202),
        ("310P", "Ascend310P3", "310P", 202),
        ("ascend310p3vir04", "Ascend310P3", "310P", 202),
        ("Ascend 910B2C", "Ascend910B2C", "A2", 222),
        ("910b4_1", "Ascend910B4-1", "A2", 225),
        ("910-9392", "Ascend910_9392", "A3", 251),
        ("910c", "Ascend910_9392", "A3", 251),
        ("950pr", "Ascend950PR_9579", "A5", 260),
        ("ascend950dt_9599", "Ascend950DT_9599", "A5", 260),
        ("910_9589", "Ascend910_9589", "A5", 260),
        ("910ProB", "Ascend910ProB", "910A", 103),
    ],
)
def test_names_as_people_type_them(typed, name, family, version):
    soc = parse_soc(typed)
    assert (soc.name, soc.family, soc.version) == (name, family, version)


def test_every_canonical_name_parses_to_itself_but_the_ambiguous_one():
    assert [soc.name for soc in SOCS if soc_of(soc.name) != soc or family_of(soc.name) != soc.family] == []
    assert all(typical_soc(family).family is family for family in Family)
    with pytest.raises(UsageError, match="two chips"):
        parse_soc("910b")


def test_a_near_miss_gets_a_suggestion():
    with pytest.raises(UsageError) as refused:
        parse_soc("301p3")
    assert "Did you mean 310p3?" in refused.value.fix


@pytest.mark.parametrize(
    ("name", "family"),
    [
        ("910B", "910A"),
        ("Ascend910", "A3"),
        ("910C1", "A3"),
        ("310Pvir04", "310P"),
        ("310", None),
        ("960X", None),
    ],
)
def test_names_as_machines_give_them(name, family):
    assert family_of(name) == family
