from support import needs_browser


@needs_browser
def test_the_report_offline(published, page, tmp_path):
    path = tmp_path / "report.html"
    assert published.cli("report", "--out", path) == 0
    assert "P-10" not in path.read_text()
    problems = []
    page.context.set_offline(True)
    page.on("request", lambda request: request.url.startswith("file:") or problems.append(request.url))
    page.on("pageerror", lambda error: problems.append(error))
    page.goto(path.as_uri())
    page.wait_for_selector("body[data-drawn=all]")
    assert {"<script>", "O'Brien & Co"} < set(page.locator(".feature svg text").all_text_contents())

    for key in ("state=O'Brien & Co", "state=<script>"):
        page.select_option("#group", label=key)
        page.wait_for_selector("body[data-drawn]")
        stored = published.query("FROM importance WHERE peer_group = ? ORDER BY rank_within", key)
        cells = page.locator("#importance-table td").all_text_contents()
        assert cells[0::4] == list(stored.feature)
        assert cells[1::4] == [f"{share:.1%}" for share in stored.importance_within]
        assert cells[2::4] == [f"{share:.1%}" for share in stored.importance]
        assert stored.feature[0] in page.locator("#findings li").first.text_content()
        query = "FROM relativities WHERE peer_group = ? AND feature = ? ORDER BY level_order"
        factors = published.query(query, key, stored.feature[0])
        expected = ["too few" if row.suppressed else f"{row.relativity:.3f}" for row in factors.itertuples()]
        assert page.locator(".feature").first.locator("td").all_text_contents()[2::6] == expected
        actual = published.value("SELECT actual FROM peer_groups WHERE peer_group = ?", key)
        assert f"{actual:.3%}" in page.locator("#periods tr").last.text_content()

    page.select_option("#group", label="tiny (suppressed)")
    assert "suppressed" in page.text_content("#findings") and page.is_hidden("#results")
    assert problems == []
