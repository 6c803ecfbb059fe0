def test_the_list_of_aten_operators_is_torchs():
    from testkit import aten_names

    assert (
        set(aten_names.listing().split())
        >= set(aten_names.LIST.read_text().split())
        > {"exponential_", "-view"}
    )
