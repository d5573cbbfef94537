use std::path::Path;

/// Why a compile is not cached. Only trouble with the folder is worth a warning.
pub enum Obstacle {
    Compile(String),
    Folder(std::io::Error),
}

impl From<&str> for Obstacle {
    fn from(reason: &str) -> Self {
        Self::Compile(reason.into())
    }
}

impl Obstacle {
    pub fn reason_and_warning(self, folder: &Path) -> (String, Option<String>) {
        match self {
            Self::Compile(reason) => (reason, None),
            Self::Folder(error) => (
                error.to_string(),
                Some(format!("the cache in {} cannot be used: {error}", folder.display())),
            ),
        }
    }
}
