"""Where today's answers are meant to differ from the release's.

The release let answers that came after the last training count in search, but not in a picture's
view or in exports. Now such a word has one probability everywhere, so the model's opinion of it is
left out of the comparison. What people said of it, and all other words, are still compared.

Such answers now also correct other pictures more cautiously than in format 2's release.

It also did not count a withdrawn answer among those that call for a training.

It showed a file's keywords as people's under every copy of its picture. Now a copy has only its
own, as soon as a run has recorded which file gave each keyword.

`Settings.for_training`, which no release documented, is gone: each model now declares the settings
that it reads.
"""

import copy

#: By store, the words on which someone has decided since its training.
REVISED = {
    "classic": {"Fähre", "boat", "sand", "sun"},
    "dinov2": {"Fähre", "boat", "sand", "sun"},
    "untrained": {"holiday"},
}


def comparable(found, expected, store):
    """Both sets of answers, by question."""
    found, expected = (
        {question: _settled(question, answer, REVISED[store]) for question, answer in own.items()}
        for own in (found, expected)
    )
    if "overview" in expected and store != "untrained":
        expected["overview"]["untrained_decisions"] += 1
    # Where a revised word was among the best two, there is one less to compare.
    for now, then in zip(*(own.get("export jsonl", ()) for own in (found, expected)), strict=True):
        if (n := min(len(now["keywords"]), len(then["keywords"]))) >= _n_by_people(then):
            del now["keywords"][n:], then["keywords"][n:]
    return found, expected


def without_revised_words(commands):
    """The answers of format 2's commands, less the model's opinion of words with new answers."""
    revised = REVISED["classic"] - {"sun"}
    return {question: _settled(question, answer, revised) for question, answer in commands.items()}


def next_run_without_copied_keywords(expected, store):
    """The table of the store `dinov2` gives keywords to 02.jpg, and none to its copy."""
    if store != "dinov2":
        return expected
    rows = [row for row in expected["people's keywords"] if row[0] != "other/copy of 02.jpg"]
    return expected | {"people's keywords": rows}


def without_withdrawn_methods(python_names):
    remaining = copy.deepcopy(python_names)
    remaining["annotate_dask.Settings"]["methods"].pop("for_training", None)
    return remaining


def _settled(question, answer, revised):
    if question.startswith(("search", "questions")) and any(word in question for word in revised):
        hits = answer["pictures"] if question.startswith("questions") else answer
        by_people = sorted(hit["image"] for hit in hits if hit["human"] and "like" not in question)
        return len(hits), by_people
    if question == "Library.search":  # It excludes a revised word.
        return [dict.fromkeys(hit) for hit in answer]
    if question == "export coco":
        names = {category["id"]: category["name"] for category in answer["categories"]}
        kept = [one for one in answer["annotations"] if names[one["category_id"]] not in revised]
        answer = answer | {
            "categories": [one for one in answer["categories"] if one["name"] not in revised],
            "annotations": [{k: v for k, v in one.items() if k != "id"} for one in kept],
        }
    if question == "export csv":
        # An image without any word has a row without one.
        answer = [row for row in answer if row["keyword"]]
    return _without_suggestions(answer, revised)


def _without_suggestions(answer, revised):
    if isinstance(answer, dict):
        return {key: _without_suggestions(value, revised) for key, value in answer.items()}
    if not isinstance(answer, list):
        return answer
    kept = (one for one in answer if not (_is_suggestion(one) and one.get("keyword") in revised))
    return [_without_suggestions(item, revised) for item in kept]


def _is_suggestion(item):
    return isinstance(item, dict) and (item.get("origin") == "suggested" or "has_region" in item)


def _n_by_people(row):
    return sum(not _is_suggestion(keyword) for keyword in row["keywords"])
