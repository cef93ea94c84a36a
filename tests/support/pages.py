"""Opens a run's report, which must ask for nothing else and log nothing."""


def opened(browser, run, width=900):
    page, trouble = browser.new_page(viewport={"width": width, "height": 900}), []
    address = (run.path / "report.html").as_uri()
    page.on("request", lambda request: request.url != address and trouble.append(request.url))
    page.on("console", lambda message: trouble.append(message.text))
    page.goto(address)
    assert trouble == []
    return page
