"""These tests check the form for a user's table, and the runs on it in notebooks 7 and 9."""

import io
import re

import pandas as pd
import pytest

import lib
from benchmarks.loopback import Reply
from lib.table_files.reading import read_table
from tests.notebook.widgets.support import (
    OpenedNotebook,
    choose,
    figure_numbers,
    names_widget,
    pets,
    press,
    restart,
    strip_html,
    text_of,
    upload,
)


def test_a_workbook_gets_a_list_of_sheets_and_the_form_follows_its_path():
    book = io.BytesIO()
    with pd.ExcelWriter(book) as writer:
        pd.DataFrame({"About": ["Notes on pets.", "See the next sheets."]}).to_excel(
            writer, sheet_name="Me", index=False
        )
        pets("cat", "dog").to_excel(writer, sheet_name="Two", index=False)
        pets("cat", "dog", "eel").to_excel(writer, sheet_name="Three", index=False)
    table = OpenedNotebook(7, "flip_table_form")["form"]
    upload(table, "pets.xlsx", book.getvalue())
    assert "pets.xlsx, sheet Three: 120 rows, using all 3 categories" in text_of(table) and table.path.endswith(
        "pets.xlsx"
    )
    assert "80 rows, using all 2" in text_of(choose(table, sheet="Two"))
    chosen = choose(table, sheet="Three", categories=("cat", "eel")).value
    restart()
    opened = OpenedNotebook(7, "flip_table_form")
    table = opened["form"]
    assert table.value == chosen and "120 rows, using 2 of its 3 categories" in table.describe()
    opened.run_cells("def flip_table_call")
    assert names_widget(text_of(choose(table, sheet="Me")), table, "sheet")
    assert "~$pets.xlsx" in text_of(choose(table, path="~$pets.xlsx"))
    assert "(an example)" in text_of(choose(table, path=""))


def test_the_form_skips_a_yes_or_no_column_and_picks_up_new_categories(tmp_path):
    def write(*animals):
        rows = pets(*animals)
        rows.assign(Fed=["yes", "no"] * (len(rows) // 2), Id=rows.index).to_csv(tmp_path / "pets.csv", index=False)

    write("cat", "dog", "eel")
    form = choose(OpenedNotebook(7, "flip_table_form")["form"], path=str(tmp_path / "pets.csv"))
    assert (form.input, form.answer) == ("Note", "Pet")
    write("cat", "dog", "eel", "fox", "owl")
    assert len(form.category_names) == 5 and "200 rows, using all 5 categories" in form.describe()
    choose(form, categories=("cat", "dog"))
    write("cat", "dog", "eel", "owl")
    assert (len(form.columns["categories"]), len(form.rows)) == (2, 160)
    choose(form, categories=())
    restart()
    assert OpenedNotebook(7, "flip_table_form", "table.run")["table"].saved().gold.nunique() == 4


def test_a_table_with_too_few_rows_shows_a_failed_check():
    opened = OpenedNotebook(7, "flip_table_form")
    upload(opened["form"], "few.csv", pets("cat", "dog")[:14].to_csv(index=False).encode())
    opened.run_cells("table.run", "table.show")
    report = lib.Report(opened["table"].saved())
    assert report.verdict != "reads_labels" and report.failed_check is not None
    assert strip_html(report._repr_html_()) in text_of(opened["form"], "Report")


def test_a_tables_result_is_exported_and_is_cleared_by_an_unreadable_upload(tmp_path):
    opened = OpenedNotebook(7, "flip_table_form")
    table = opened["form"]
    upload(table, "pets.csv", pets("$5 or $10", "<b>dog</b>").to_csv(index=False).encode())
    opened.run_cells("table.run", "table.show")
    assert "pets.csv" in text_of(table, "Report") and "never reads the texts" in text_of(table)
    assert "<b>dog" not in table.views["Report"].text and "mathjax_ignore" in table.views["Report"].text
    page = strip_html((opened.run_cells("table.export") and tmp_path / "exports/table/report.html").read_text("utf-8"))
    assert re.search(r"80 rows\b.*pets\.csv.*\$5 or \$10", page, re.DOTALL)
    assert text_of(choose(table, success_rate=0.25), "Report").startswith("Nothing is saved")
    upload(choose(table, success_rate=0.5), "scan.pdf", b"%PDF-1.7 \0\0")
    assert figure_numbers(table, "accuracy") is None
    with pytest.raises(lib.BadInput) as refusal:
        read_table(table.file)
    assert all(table.reword(str(refusal.value)) in text for text in (text_of(table, "Report"), text_of(table)))


def test_a_file_is_read_in_the_encoding_that_the_form_names(tmp_path):
    pets("кот", "пёс").to_csv(tmp_path / "pets.csv", index=False, encoding="cp866")
    form = choose(OpenedNotebook(7, "flip_table_form")["form"], path=str(tmp_path / "pets.csv"), encoding="utf-8")
    assert names_widget(text_of(form), form, "encoding") and "encoding=" not in text_of(form)
    assert set(choose(form, encoding="cp866").category_names) == {"кот", "пёс"}


def test_a_memory_search_on_a_paid_model_shows_its_own_finding_and_curves(server):
    names = {pet: f"questions_about_feeding_or_grooming_a_{pet}" for pet in ("cat", "dog", "eel")}

    def copies_a_success(n, prompt):
        pet = re.findall(r"on (\w+)s", prompt)[-1]
        return Reply(names[pet] if re.search(rf"on {pet}s.*Reward: 1", prompt) else list(names.values())[n % 3])

    server.script, opened = copies_a_success, OpenedNotebook(9)
    form = opened["form"]
    upload(form, "pets.csv", pets(*names).replace({"Pet": names}).to_csv(index=False).encode())
    choose(form, other="server:mine", base_url=f"{server.url}/v1", price="1,5", embed="shared words", cases=100)
    opened.run_cells("def make_agent", "def search_call", "def finding", "length = ", "def learning_call", "def curves")
    assert (
        text_of(form, "finding").startswith("Nothing is saved")
        and re.search(r"\$\d", text_of(form))
        and not server.seen
    )
    assert "isn't finished" in text_of(opened["length"], "curves")
    press(choose(form, cap=5), "run")
    words = text_of(form, "finding")
    assert "From your saved results: server:mine" in words and "lib.open_store(" in words
    assert "Nothing is left to run" in text_of(form)
    press(choose(opened["length"], trials=30), "run")
    assert "no_memory" in set(figure_numbers(opened["length"], "curves").condition)
    asked = len(server.seen)
    assert text_of(choose(form, rated=0.2), "finding").startswith("Nothing is saved") and len(server.seen) == asked
