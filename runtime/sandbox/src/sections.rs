//! A component's outermost layer: telling one from other files, and the manifest embedded in it.

use std::ops::Range;

use wasm_encoder::{ComponentSection, CustomSection};
use wasmparser::{BinaryReader, BinaryReaderError, Parser};
use wharfie_model::{
    BadInput,
    limits::{COMPONENT_BYTES, MANIFEST_BYTES, check_size},
};

const MANIFEST_SECTION: &str = "wharfie-manifest";
const MAGIC: &[u8] = b"\0asm";
const HEADER_BYTES: usize = 8;
const CUSTOM_SECTION: u8 = 0;
const REMEDY: &str = "give the .wasm file whose path `wharfie build` prints";

/// The manifest in a component's own `wharfie-manifest` section. Fails if it is no component.
pub fn embedded_manifest(component: &[u8]) -> Result<Option<&str>, BadInput> {
    let Some(section) = manifest_section(component)? else { return Ok(None) };
    check_size("the embedded manifest", section.content.len(), MANIFEST_BYTES)?;
    let text = str::from_utf8(section.content).map_err(|error| {
        BadInput::Invalid(format!("the embedded manifest is not text ({error}); save it as UTF-8 and build again"))
    })?;
    Ok(Some(text))
}

/// A copy of `component` that holds `manifest`, in place of any that it had.
pub fn embed_manifest(component: &[u8], manifest: &str) -> Result<Vec<u8>, BadInput> {
    check_size("the manifest", manifest.len(), MANIFEST_BYTES)?;
    let old = manifest_section(component)?.map_or(0..0, |section| section.whole);
    let mut copy = [&component[..old.start], &component[old.end..]].concat();
    CustomSection { name: MANIFEST_SECTION.into(), data: manifest.as_bytes().into() }.append_to_component(&mut copy);
    Ok(copy)
}

/// Refuses, without compiling it, a file that is plainly not a whole component.
pub fn check_component(file: &[u8]) -> Result<(), BadInput> {
    manifest_section(file).map(drop)
}

struct Section<'a> {
    whole: Range<usize>,
    content: &'a [u8],
}

fn manifest_section(file: &[u8]) -> Result<Option<Section<'_>>, BadInput> {
    check_header(file)?;
    let mut reader = BinaryReader::new(&file[HEADER_BYTES..], HEADER_BYTES);
    let mut found = None;
    while !reader.eof() {
        let start = reader.original_position();
        let content = read_section(&mut reader).map_err(|_| {
            BadInput::Invalid(format!(
                "the component is cut short or damaged in the section at byte {start}; build or copy it again"
            ))
        })?;
        if let Some(content) = content
            && found.replace(Section { whole: start..reader.original_position(), content }).is_some()
        {
            return Err(BadInput::Invalid(format!(
                "the component has more than one `{MANIFEST_SECTION}` section; build it again from its source"
            )));
        }
    }
    Ok(found)
}

/// Steps over one section, and gives its content if it is a manifest.
fn read_section<'a>(reader: &mut BinaryReader<'a>) -> Result<Option<&'a [u8]>, BinaryReaderError> {
    let (id, mut section) = (reader.read_u8()?, reader.read_reader()?);
    if id != CUSTOM_SECTION || section.read_unlimited_string()? != MANIFEST_SECTION {
        return Ok(None);
    }
    section.read_bytes(section.bytes_remaining()).map(Some)
}

fn check_header(file: &[u8]) -> Result<(), BadInput> {
    check_size("the component", file.len(), COMPONENT_BYTES)?;
    let fault = if Parser::is_component(file) {
        return Ok(());
    } else if Parser::is_core_wasm(file) {
        "the file is a core WebAssembly module, not a component; build it for the target wasm32-wasip2, \
         as `wharfie build` does"
            .to_owned()
    } else if file.is_empty() {
        format!("the file is empty, so it is not WebAssembly; {REMEDY}")
    } else if file.len() < HEADER_BYTES && (file.starts_with(MAGIC) || MAGIC.starts_with(file)) {
        "the file is cut short within its header, so it is not WebAssembly; build or copy it again".to_owned()
    } else if file.starts_with(MAGIC) {
        format!("the file is not WebAssembly of any known version; {REMEDY}")
    } else if str::from_utf8(file).is_ok() {
        format!("the file is text, not WebAssembly in binary form; {REMEDY}")
    } else {
        format!("the file is not WebAssembly; {REMEDY}")
    };
    Err(BadInput::Invalid(fault))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn embedding_again_replaces_the_manifest() {
        let bare = wat::parse_str("(component (core module))").unwrap();
        let twice = embed_manifest(&embed_manifest(&bare, "name = 'old'").unwrap(), "name = 'new'").unwrap();
        assert_eq!(embedded_manifest(&twice), Ok(Some("name = 'new'")));
        assert_eq!(Ok(twice), embed_manifest(&bare, "name = 'new'"));
    }

    #[test]
    fn a_nested_components_manifest_is_not_the_outer_ones() {
        let outer = wat::parse_str(r#"(component (component (@custom "wharfie-manifest" "name = 'a'")))"#).unwrap();
        assert_eq!(embedded_manifest(&outer), Ok(None));
    }

    #[test]
    fn a_file_that_is_no_component_is_told_what_it_is() {
        let module = wat::parse_str("(module)").unwrap();
        let component = wat::parse_str("(component (core module))").unwrap();
        for (file, cause) in [
            (&b""[..], "empty"),
            (b"(component)", "is text"),
            (b"\x7fELF\xff", "not WebAssembly"),
            (&module, "core WebAssembly module"),
            (&component[..5], "cut short"),
            (&component[..component.len() - 1], "cut short"),
        ] {
            let error = embedded_manifest(file).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
