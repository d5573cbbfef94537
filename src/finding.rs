use serde::{Deserialize, Serialize};

use crate::repair::{Edit, Repair};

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

/// How far a failed compile bears a finding out, before any repair has been tried.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Evidence {
    Certain,
    /// Reported, unless its repair is tried and does not help.
    Likely,
    /// Reported only if its repair helps.
    Hunch,
}

/// A rule's answer: a finding, and perhaps a way out.
#[derive(Clone, Debug)]
pub struct Lead {
    pub finding: Finding,
    pub repair: Option<Repair>,
    pub evidence: Evidence,
}

impl Lead {
    pub fn new(rule: &str, message: impl Into<String>, advice: impl Into<String>) -> Self {
        let finding = Finding {
            rule: rule.into(),
            kind: Kind::Cause,
            message: message.into(),
            advice: advice.into(),
            repair: None,
        };
        Self { finding, repair: None, evidence: Evidence::Certain }
    }

    pub fn kind(mut self, kind: Kind) -> Self {
        self.finding.kind = kind;
        self
    }

    pub fn evidence(self, evidence: Evidence) -> Self {
        Self { evidence, ..self }
    }

    pub fn repair(self, summary: impl Into<String>, edits: Vec<Edit>) -> Self {
        Self { repair: Some(Repair { summary: summary.into(), edits }), ..self }
    }

    /// The finding, once its repair has worked.
    pub fn repaired(self) -> Finding {
        Finding { kind: Kind::Repaired, repair: self.repair.map(|repair| repair.summary), ..self.finding }
    }
}
