//! A stored file's name, and its bytes: a magic line, a checksum that covers the name too, and deflated content.

const MAGIC: &[u8] = b"cuguard cache 2\n";
/// The most that a file may hold, packed or unpacked. The largest real results are a few tens of megabytes.
pub const MAX_BYTES: usize = 256 << 20;
const FAST: u8 = 1;
/// Such content takes one block of a disk, packed or not.
const FITS_ONE_BLOCK: u16 = 4000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    /// The ways in which one key has been compiled.
    Manifest,
    /// A compile's outputs, named by their content.
    Object,
    Link,
    /// Says that a link took its first inputs without a word.
    Accepted,
}

const ENDINGS: [(FileKind, &str); 4] = [
    (FileKind::Manifest, "manifest"),
    (FileKind::Object, "object"),
    (FileKind::Link, "link"),
    (FileKind::Accepted, "accepted"),
];

/// Forty hex digits and an ending, so it is safe in a path or a URL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Name {
    text: String,
    pub kind: FileKind,
}

pub fn is_hex(text: &str, digits: usize) -> bool {
    text.len() == digits && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

impl Name {
    pub fn new(digest: blake3::Hash, kind: FileKind) -> Self {
        Self { text: format!("{}.{}", &digest.to_hex()[..40], ENDINGS[kind as usize].1), kind }
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (_, ending) = text.split_once('.').filter(|(digits, _)| is_hex(digits, 40))?;
        Some(Self { text: text.into(), kind: ENDINGS.iter().find(|(_, known)| *known == ending)?.0 })
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    fn checksum(&self, packed: &[u8]) -> blake3::Hash {
        blake3::Hasher::new().update(self.text.as_bytes()).update(packed).finalize()
    }

    pub fn seal(&self, content: &[u8]) -> Vec<u8> {
        let packed = match u16::try_from(content.len()) {
            // Deflate's block for bytes as they are. Setting up the compressor takes longer than the rest of a small file.
            Ok(length @ ..=FITS_ONE_BLOCK) => {
                [&[1][..], &length.to_le_bytes(), &(!length).to_le_bytes(), content].concat()
            }
            _ => miniz_oxide::deflate::compress_to_vec(content, FAST),
        };
        [MAGIC, self.checksum(&packed).as_bytes(), &packed].concat()
    }

    /// None for anything damaged, too large, or stored under another name.
    pub fn open(&self, sealed: &[u8]) -> Option<Vec<u8>> {
        let (checksum, packed) = sealed.strip_prefix(MAGIC)?.split_first_chunk::<32>()?;
        (self.checksum(packed) == *checksum).then_some(())?;
        let content = miniz_oxide::inflate::decompress_to_vec_with_limit(packed, MAX_BYTES).ok()?;
        (self.kind != FileKind::Object || Self::new(blake3::hash(&content), self.kind) == *self)
            .then_some(content)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded::config())]

        #[test]
        fn any_damage_shows(content in prop::collection::vec(0u8..4, 0..8000), at: prop::sample::Index, flip in 1u8..) {
            let name = Name::new(blake3::hash(&content), FileKind::Object);
            let mut sealed = name.seal(&content);
            prop_assert_eq!(Name::parse(name.as_str()).and_then(|name| name.open(&sealed)), Some(content.clone()));
            prop_assert!(Name::new(blake3::hash(&content), FileKind::Link).open(&sealed).is_none());
            let at = at.index(sealed.len());
            prop_assert!(name.open(&sealed[..at]).is_none());
            sealed[at] ^= flip;
            prop_assert!(name.open(&sealed).is_none());
        }

        #[test]
        fn no_name_leaves_its_folder(text in "[0-9a-f./]{38,42}\\.(object|link)(/\\.\\.)?") {
            prop_assert!(Name::parse(&text).is_none_or(|name| !name.as_str().contains('/')));
        }
    }
}
