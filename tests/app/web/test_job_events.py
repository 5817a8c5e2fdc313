"""How the events of a job's process reach the page and the job's log."""

from annotate_app.web.jobs import News, PageListener
from annotate_dask.cluster.events import Link, Notice
from annotate_dask.cluster.progress import Progress
from annotate_storage.progress import Step


def news_in(output):
    return [News.model_validate_json(line) for line in output.splitlines()]


def test_links_reach_the_page_and_stay_out_of_the_log(capsys):
    progress = Progress(PageListener())
    links = {"Dask dashboard": "http://localhost/?token=1", "Prefect": "http://localhost/?token=2"}
    for name, url in links.items():
        progress.send(Link(name, url))
    progress.send(Notice("Early results."))
    output, log = capsys.readouterr()
    assert news_in(output)[-1].links == links
    assert log == "Early results.\n"


def test_the_page_follows_the_innermost_stage(capsys):
    progress = Progress(PageListener())
    with progress.stage("compare"):
        with progress.untimed("start the workers"):
            pass
        progress.update("index-vectors", 3, 8, elapsed=0.1)
    assert [news.progress for news in news_in(capsys.readouterr().out)] == [
        Step(stage="compare", text="Compare"),
        Step(stage="start the workers", text="Getting ready"),
        Step(stage="compare", text="Compare"),
        Step(stage="compare", text="Compare", done=3, total=8),
    ]
    assert list(progress.seconds) == ["compare"]
