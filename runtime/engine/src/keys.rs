//! Keys made of outsiders' text, which may have any length and content. They are a stored format.

use sha2::{Digest, Sha256};
use wharfie_model::job::check_label;

/// A longer id is remembered by its digest. The usual ones stay as they are, since those that grow
/// with time are cheaper to index.
const PLAIN_ID_BYTES: usize = 64;

/// Stands in a key for any `text`.
pub fn digest(text: impl AsRef<[u8]>) -> String {
    hex::encode(&Sha256::digest(text)[..16])
}

/// `text` if it can be a job's key, or else its digest.
pub fn job_key(text: String) -> String {
    if check_label("the key", &text).is_ok() { text } else { digest(&text) }
}

/// What the repeats of the delivery with this `id` are known by, among those of `scope`.
pub fn delivery_key(scope: &str, id: &str) -> String {
    if id.len() <= PLAIN_ID_BYTES && id.bytes().all(|byte| byte.is_ascii_graphic()) {
        [scope, "/", id].concat()
    } else {
        [scope, "#", &digest(id)].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_text_stays_and_any_other_becomes_a_digest_that_no_plain_id_can_pass_for() {
        assert_eq!(digest("abc"), "ba7816bf8f01cfea414140de5dae2223");
        assert_eq!([job_key("a b".into()), job_key("a\nb".into())], ["a b".to_owned(), digest("a\nb")]);
        assert_eq!(delivery_key("shop", "a b"), format!("shop#{}", digest("a b")));
        assert_eq!(delivery_key("shop", &digest("a b")), format!("shop/{}", digest("a b")));
    }
}
