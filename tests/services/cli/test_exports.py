def test_an_export_replaces_a_file_only_when_forced(cli):
    rows = "input,output\nOpen?,yes\n"
    cli.write("cases.csv", rows)
    cli.write("s.json", {"rules": [{"contains": "yes"}], "dataset": "cases.csv"})
    cli("run", "s.json")
    assert "--force" in cli("export", "last", "cases.csv", expect=2).stderr
    assert (cli.folder / "cases.csv").read_text() == rows

    for name in ("results.csv", "junit.xml", "junit.xml"):
        cli("export", "last", name)
    cli("export", "last", "cases.csv", "--force")
    assert "case_id" in (cli.folder / "cases.csv").read_text()
    assert (cli.folder / "cases.csv").read_bytes() == (cli.folder / "results.csv").read_bytes()
