//! A rule's answer.

use crate::{
    model::{
        edit::{Edit, Meaning, Repair},
        finding::{Finding, Kind},
    },
    rules::rule::Rule,
};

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
#[derive(Clone)]
pub struct Proposal {
    pub rule: &'static Rule,
    pub finding: Finding,
    pub repair: Option<Repair>,
    pub evidence: Evidence,
}

impl Proposal {
    pub fn new(rule: &'static Rule, message: impl Into<String>, advice: impl Into<String>) -> Self {
        let finding = Finding {
            rule: rule.name.into(),
            kind: Kind::Cause,
            message: message.into(),
            advice: advice.into(),
            repair: None,
        };
        Self { rule, finding, repair: None, evidence: Evidence::Certain }
    }

    pub fn kind(mut self, kind: Kind) -> Self {
        self.finding.kind = kind;
        self
    }

    pub fn evidence(self, evidence: Evidence) -> Self {
        Self { evidence, ..self }
    }

    pub fn repair(self, meaning: Meaning, summary: impl Into<String>, edits: Vec<Edit>) -> Self {
        Self { repair: Some(Repair { summary: summary.into(), edits, meaning }), ..self }
    }

    /// A repair that may change the meaning is either owned up to, or withdrawn for the way to allow it.
    pub fn vetted(mut self, is_assumed: bool) -> Self {
        let Some(Repair { summary, meaning: Meaning::Assumed(risk), .. }) = &mut self.repair else {
            return self;
        };
        if is_assumed {
            *summary += &format!(", as CUGUARD_ASSUME allows, although {risk}");
        } else {
            self.finding.message += &format!("; the guard could have {summary}, but {risk}");
            self.finding.advice += &format!("; or accept that risk with CUGUARD_ASSUME={}", self.rule.name);
            self.repair = None;
        }
        self
    }

    /// The finding, once its repair has worked.
    pub fn repaired(self) -> Finding {
        Finding { kind: Kind::Repaired, repair: self.repair.map(|repair| repair.summary), ..self.finding }
    }
}
