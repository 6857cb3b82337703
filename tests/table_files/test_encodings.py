"""A file's encoding is detected correctly or the file is refused, so that letters are never silently garbled."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lib.errors import BadInput
from lib.table_files.reading import read_table
from tests.table_files.samples import CLEAN, COLUMNS, ROWS, delimited, values


def test_any_encoding_but_utf8_is_named_and_any_can_be_given(save):
    assert read_table(save(CLEAN.encode("utf-8-sig"))).attrs["notes"] == []
    for encoding in "utf-16", "utf-16-be", "utf-32":
        table = read_table(save(CLEAN.encode(encoding)))
        assert values(table) == ROWS and f"read as {encoding}." in table.attrs["notes"][0]
    for encoding, word in ("cp1250", "Łódź"), ("shift_jis", "請求"), ("koi8-r", "счет"):
        assert values(read_table(save(f"a,b\n{word},c".encode(encoding)), encoding=encoding)) == [[word, "c"]]
    with pytest.raises(BadInput, match="line 3 is not utf-8"):
        read_table(save("a,b\né,c\n".encode() + "é,d\n".encode("cp1252")), encoding="utf-8")
    with pytest.raises(BadInput, match="no encoding 'klingon'"):
        read_table(save(CLEAN), encoding="klingon")


LETTERS = {
    "cp874": "ฉันทำบัตรหายที่สนามบิน",
    "cp932": "先月の請求書が届いていません",
    "cp949": "카드를 잃어버렸어요",
    "gbk": "我的银行卡丢了",
    "cp950": "無法登入我的帳戶",
    "cp1250": "Zásilka ještě nepřišla a potřebuji ji",
    "cp1251": "Посылка до сих пор не пришла",
    "cp1252": "Le colis n’est pas arrivé à temps",
    "cp1253": "Το δέμα δεν έφτασε ακόμα",
    "cp1254": "Siparişim hâlâ gelmedi ve yardım lazım",
    "cp1255": "החבילה עדיין לא הגיעה",
    "cp1256": "لم يصل الطرد حتى الآن",
    "cp1257": "Siuntinys dar neatvyko į mūsų namus",
    "utf-8": "Ещё 📦",
}


def read_or_refused(path):
    try:
        return values(read_table(path, COLUMNS))
    except BadInput as refusal:
        assert "encoding=" in str(refusal)
        return None


@pytest.mark.parametrize("english", [0, 5, 8000])
@pytest.mark.parametrize("encoding", LETTERS)
def test_code_pages_give_the_right_letters_or_are_refused_however_late_they_come(save, encoding, english):
    rows = [["my parcel has not come yet", "post"]] * english + [[LETTERS[encoding], "post"]] * 3
    path = save(delimited([COLUMNS, *rows]).encode(encoding))
    assert read_or_refused(path) in ([rows] if encoding == "utf-8" else [rows, None])
    assert values(read_table(path, COLUMNS, encoding=encoding)) == rows


@pytest.mark.parametrize("encoding", ["cp874", "cp932", "cp1251", "cp1253"])
def test_a_code_page_that_is_recognised_is_named(save, encoding):
    rows = [[LETTERS[encoding], "post"]] * 3
    table = read_table(save(delimited([COLUMNS, *rows]).encode(encoding)))
    assert values(table) == rows and f"read as {encoding}." in table.attrs["notes"][0]


@pytest.mark.parametrize(
    "content",
    [
        "text,category\nパスワードをリセットしたい,ログイン\n".encode("cp932"),
        "text,category\nLe colis est arrivé cassé à l'hôtel,dégât\n".encode("mac-roman"),
        ("text,category\n" + "déjà vu,b\n" * 3000).encode() + "déjà vu,b\n".encode("cp1252"),
    ],
    ids=["katakana", "mac", "mixed"],
)
def test_letters_that_are_in_doubt_are_refused(save, content):
    with pytest.raises(BadInput, match="encoding="):
        read_table(save(content), COLUMNS)


@pytest.mark.parametrize("word", ["naïve", "fee £9", "déjà", "Noël", "Ångström", "crème", "résumé"])
@pytest.mark.parametrize("sentence", ["{}", "my {} order has not come yet"])
def test_one_accented_word_is_read_rightly_or_refused(save, sentence, word):
    rows = [[sentence.format(word), "post"]]
    assert read_or_refused(save(delimited([COLUMNS, *rows]).encode("cp1252"))) in (rows, None)


@given(st.text("aéñü£€–¿«»§°", min_size=1, max_size=5), st.sampled_from(["utf-8", "utf-16"]))
def test_short_unicode_files_full_of_symbols_are_read_correctly(tmp_path_factory, word, encoding):
    path = tmp_path_factory.getbasetemp() / "short.csv"
    path.write_bytes(f"text,category\n{' '.join(word)},b\n".encode(encoding))
    assert values(read_table(path)) == [[" ".join(word), "b"]]


@pytest.mark.parametrize(
    ("said", "encoding"), [("\x1b[32mall good\x1b[0m", "ascii"), ("カードをなくした", "iso2022_jp")]
)
def test_escape_codes_in_ascii_bytes_are_read_correctly(said, encoding, tmp_path):
    (path := tmp_path / "log.csv").write_text(f"text,team\n{said},cards\n" + "a refund,billing\n" * 30, encoding)
    assert read_table(path).text.iloc[0] == said
