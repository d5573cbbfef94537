use serde::{Deserialize, Serialize};

/// What a rule has to tell the user.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub rule: String,
    pub kind: Kind,
    /// What is wrong.
    pub message: String,
    /// The permanent fix.
    pub advice: String,
    /// What the guard did about it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repair: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// Worth a record, and no more.
    Note,
    /// Did not fail the compile, but may do harm.
    Warning,
    /// Failed the compile.
    Cause,
    /// Would have failed or spoiled the compile, and was mended.
    Repaired,
}
