//! Seeded damage to good input, for each parser of Wharfie's own: none may panic, and what one takes must
//! print and be read back the same. `fuzz/run` looks further.

mod damage;
mod formats;
mod model;
mod requests;

use self::damage::damaged_texts;

#[test]
fn the_models_parsers_keep_their_rules_on_damaged_examples() {
    for model::Parser { name, examples, read } in model::parsers() {
        for example in examples {
            assert!(read(example), "{name} does not take {example}");
            for text in damaged_texts(example, if name == "zone" { 30 } else { 300 }) {
                assert!(std::panic::catch_unwind(|| read(&text)).is_ok(), "{name} fails on {text:?}");
            }
        }
    }
}
