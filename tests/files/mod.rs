//! Files as people save them. Each gives the same result as a clean one, or a message that names the cause.

mod readers;
mod spellings;

/// What a reader made of a file, or else its complaint.
type Reading = Result<String, String>;

/// Ways of saving `clean` that must make no difference.
fn harmless(clean: &str) -> [(&'static str, String); 3] {
    [
        ("on Windows", format!("\u{feff}{}", clean.replace('\n', "\r\n"))),
        ("with no last line ending", clean.trim_end().into()),
        ("with blank lines and spaces", format!("\n \t\n{} \t\n\n\n", clean.trim_end())),
    ]
}

/// Encodings of `clean` that must be refused. In a code page, an accent tells it from UTF-8.
fn foreign(clean: &str) -> Vec<(&'static str, Vec<u8>)> {
    let utf16 = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let latin1 = (!clean.is_ascii()).then(|| ("in Latin-1", clean.chars().map(|letter| letter as u8).collect()));
    [("in UTF-16", utf16)].into_iter().chain(latin1).collect()
}

/// Asserts that `read` gives a result with `wanted` in it however `clean` is saved, or names the encoding.
async fn assert_reads(what: &str, clean: &str, wanted: &str, read: impl AsyncFn(Vec<u8>) -> Reading) {
    assert_reads_in(harmless(clean), what, clean, wanted, read).await;
}

async fn assert_reads_in(
    forms: impl IntoIterator<Item = (&str, String)>,
    what: &str,
    clean: &str,
    wanted: &str,
    read: impl AsyncFn(Vec<u8>) -> Reading,
) {
    for (how, text) in forms {
        let reading = read(text.into()).await;
        assert!(reading.as_ref().is_ok_and(|result| result.contains(wanted)), "{what}, saved {how}: {reading:?}");
    }
    for (how, bytes) in foreign(clean) {
        let reading = read(bytes).await;
        assert!(reading.as_ref().is_err_and(|words| words.contains("UTF-8")), "{what}, saved {how}: {reading:?}");
    }
}
