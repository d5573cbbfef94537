//! A header that a compile took from the disk.

use std::{cell::OnceCell, path::Path};

use crate::{
    cache::location::Place,
    files::{
        content::{DigestReader, content_digest},
        disk::{Disk, Stamp},
        opened::Opened,
    },
};

pub struct HeaderRead {
    /// As NVRTC spelled it.
    pub path: String,
    pub places: Vec<Place>,
    /// Both as they were before NVRTC read it.
    pub digest: u128,
    pub stamp: Stamp,
    was_settled: bool,
    text: OnceCell<Option<Vec<u8>>>,
}

impl HeaderRead {
    pub fn new(path: &str, opened: &Opened) -> Option<Self> {
        let Opened { stamp, digest, was_settled } = *opened;
        Some(Self {
            path: path.into(),
            places: vec![],
            digest: digest?,
            stamp,
            was_settled,
            text: OnceCell::new(),
        })
    }

    /// It is read when first wanted. None if the file has changed.
    pub fn text(&self) -> Option<&[u8]> {
        let path = Path::new(&self.path);
        let is_same =
            |text: &Vec<u8>| Stamp::of(path) == Some(self.stamp) && content_digest(text) == self.digest;
        self.text.get_or_init(|| Disk.content(path).map(|(text, _)| text).filter(is_same)).as_deref()
    }

    /// Since NVRTC opened it. Two writes within one tick of the clock leave one stamp, so a new file is read again.
    pub fn is_unchanged(&self, reader: &mut DigestReader) -> bool {
        match self.text.get() {
            Some(text) => text.is_some(),
            None if self.was_settled => Stamp::of(Path::new(&self.path)) == Some(self.stamp),
            None => reader.of_path(Path::new(&self.path)) == Some((self.digest, self.stamp)),
        }
    }
}

#[test]
fn a_write_shows_in_the_stamp_or_in_the_content() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "now").unwrap();
    let stamp = Stamp::of(file.path()).unwrap();
    let reader = &mut DigestReader::default();
    let earlier = Stamp { changed: (1, 1), ..stamp };
    assert!(earlier.is_settled() && !stamp.is_settled() && !Stamp { changed: (1, 0), ..stamp }.is_settled());
    for (stamp, text, is_same) in [(stamp, b"now", true), (stamp, b"old", false), (earlier, b"now", false)] {
        let opened = Opened { stamp, digest: Some(content_digest(text)), was_settled: stamp.is_settled() };
        let header = HeaderRead::new(file.path().to_str().unwrap(), &opened).unwrap();
        assert_eq!(
            [header.is_unchanged(reader), header.text().is_some(), header.is_unchanged(reader)],
            [is_same; 3]
        );
    }
}
