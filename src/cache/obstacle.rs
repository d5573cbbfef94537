use std::{io, path::PathBuf};

/// Why something is not cached. Only trouble with the folder is worth a warning.
pub enum Obstacle {
    Work(String),
    Folder(PathBuf, io::Error),
}

impl From<&str> for Obstacle {
    fn from(reason: &str) -> Self {
        Self::Work(reason.into())
    }
}

impl Obstacle {
    pub fn reason(self, warnings: &mut Vec<String>) -> String {
        match self {
            Self::Work(reason) => reason,
            Self::Folder(folder, error) => {
                warnings.push(format!("the cache in {} cannot be used: {error}", folder.display()));
                error.to_string()
            }
        }
    }
}
