//! The repair loop: attempt, ask the rules, apply a repair, attempt again.

use crate::{
    compile_log::{CompileLog, Error},
    compiler::{Attempt, CANCELLED, Compiler, SUCCESS},
    finding::{Evidence, Finding, Lead},
    options::Options,
    request::Request,
    rules::{self, Context, Scene},
    settings::Mode,
};

/// Beyond the first attempt. The longest real chains need about half of this.
pub const MAX_RETRIES: usize = 12;

#[derive(Clone, Debug)]
pub struct Retry {
    /// What had been done to the request by then, in order.
    pub changes: Vec<String>,
    pub options: Options,
    pub attempt: Attempt,
}

/// All the attempts at one request.
#[derive(Clone, Debug, Default)]
pub struct Run {
    pub first: Attempt,
    pub retries: Vec<Retry>,
    pub findings: Vec<Finding>,
    pub repaired: bool,
    pub ptx_as_cubin: bool,
    /// The caller wanted this failure.
    pub deliberate: bool,
    /// The first error that was left after the repairs that helped.
    pub remaining_error: Option<String>,
}

pub fn run(request: &Request, compiler: &mut dyn Compiler, scene: &Scene) -> Run {
    let first = compiler.attempt(request);
    if [SUCCESS, CANCELLED].contains(&first.result) {
        return Run { first, ..Run::default() };
    }
    let text = String::from_utf8_lossy(&first.log);
    let log = CompileLog::parse(&text);
    let run = if rules::is_jitify_probe(request, &log) {
        Run { deliberate: true, ..Run::default() }
    } else if scene.settings.mode == Mode::Repair {
        let mut search = Search {
            compiler,
            scene,
            tried: vec![request.clone()],
            chain: vec![],
            furthest: 0,
            run: Run::default(),
        };
        search.continue_from(request, &log);
        search.run
    } else {
        Run { findings: explain(&Context::new(scene, request), &log), ..Run::default() }
    };
    drop(log);
    drop(text);
    Run { first, ..run }
}

/// The findings that a log supports by itself, with no repair tried.
pub fn explain(context: &Context, log: &CompileLog) -> Vec<Finding> {
    let leads = rules::after(context, log).into_iter().filter(|lead| lead.evidence != Evidence::Hunch);
    first_of_each_rule(leads.map(|lead| lead.finding))
}

fn first_of_each_rule(findings: impl Iterator<Item = Finding>) -> Vec<Finding> {
    let mut findings: Vec<_> = findings.collect();
    findings.dedup_by(|later, earlier| later.rule == earlier.rule);
    findings
}

/// A repair that changed the errors, and the errors that called for it.
struct Link {
    lead: Lead,
    errors: String,
    refuted: bool,
}

struct Search<'a> {
    compiler: &'a mut dyn Compiler,
    scene: &'a Scene<'a>,
    tried: Vec<Request>,
    chain: Vec<Link>,
    /// One more than the length of the chain whose diagnosis `run` holds.
    furthest: usize,
    run: Run,
}

impl Search<'_> {
    /// Depth first, since one fault hides the next. Returns whether the search is over.
    fn continue_from(&mut self, request: &Request, log: &CompileLog) -> bool {
        let mut standing = vec![];
        let mut over = false;
        for mut lead in rules::after(&Context::new(self.scene, request), log) {
            let mut disproved = false;
            if let Some(repair) =
                lead.repair.as_ref().filter(|_| !over && self.run.retries.len() < MAX_RETRIES)
            {
                match repair.apply(request, self.compiler, self.scene.settings) {
                    Ok(next) if self.tried.contains(&next) && !repair.changes_process() => disproved = true,
                    Ok(next) => {
                        over = self.try_out(&lead, next, log);
                        disproved = true;
                    }
                    Err(why) => {
                        lead.finding.message += &format!("; the guard cannot repair it, because {why}")
                    }
                }
            }
            if lead.evidence == Evidence::Certain || (lead.evidence == Evidence::Likely && !disproved) {
                standing.push(lead.finding);
            }
        }
        if !self.run.repaired {
            self.note_dead_end(standing, log);
        }
        // What is left is the author's own error, which no other choice of repairs will mend.
        let name = request.program.display_name();
        let is_own = |error: &Error| error.file() == Some(&name) && !error.message.contains("\"std");
        over || (log.missing_header().is_none()
            && log.errors.first().is_some_and(is_own)
            && self.is_borne_out(log))
    }

    fn try_out(&mut self, lead: &Lead, next: Request, log: &CompileLog) -> bool {
        let attempt = self.compiler.attempt(&next);
        let (result, text) = (attempt.result, String::from_utf8_lossy(&attempt.log).into_owned());
        self.chain.push(Link {
            lead: lead.clone(),
            refuted: false,
            errors: log.errors.iter().flat_map(|error| [error.whole_line, "\n"]).collect(),
        });
        let changes =
            self.chain.iter().filter_map(|link| Some(link.lead.repair.as_ref()?.summary.clone())).collect();
        self.run.retries.push(Retry { changes, options: next.options.clone(), attempt });
        self.tried.push(next.clone());
        if result == SUCCESS {
            self.run.findings = self.chain.drain(..).map(|link| link.lead.repaired()).collect();
            (self.run.repaired, self.run.ptx_as_cubin, self.run.remaining_error) =
                (true, next.ptx_as_cubin, None);
            return true;
        }
        let next_log = CompileLog::parse(&text);
        // A hunch that merely shuffles the errors would lead the search, and the diagnosis, astray.
        let helped = if lead.evidence == Evidence::Hunch {
            log.has_first_error_gone_from(&next_log)
        } else {
            !next_log.fails_like(log)
        };
        let over = result == CANCELLED || (helped && self.continue_from(&next, &next_log));
        self.chain.pop();
        over
    }

    /// Whether each repair of the chain was sure, or cleared an error that no later log brought back.
    fn is_borne_out(&mut self, log: &CompileLog) -> bool {
        for link in self.chain.iter_mut().filter(|link| link.lead.evidence != Evidence::Certain) {
            link.refuted |= !CompileLog::parse(&link.errors).has_error_gone_from(log);
        }
        !self.chain.iter().any(|link| link.refuted)
    }

    /// Keeps the diagnosis of the longest chain whose every repair is borne out.
    fn note_dead_end(&mut self, standing: Vec<Finding>, log: &CompileLog) {
        if !self.is_borne_out(log) || self.chain.len() < self.furthest {
            return;
        }
        self.furthest = self.chain.len() + 1;
        let helped = self.chain.iter().map(|link| link.lead.finding.clone());
        self.run.findings = helped.chain(first_of_each_rule(standing.into_iter())).collect();
        self.run.remaining_error =
            log.errors.first().filter(|_| !self.chain.is_empty()).map(|error| error.whole_line.to_owned());
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::{
        compiler::{CompilerInfo, Host},
        disk::Disk,
        settings::Settings,
    };

    /// Answers each attempt with the next log, or with success for an empty one.
    struct Scripted<I>(I);

    impl<I: Iterator<Item = String>> Compiler for Scripted<I> {
        fn attempt(&mut self, _: &Request) -> Attempt {
            let log = self.0.next().unwrap().into_bytes();
            Attempt { result: if log.is_empty() { SUCCESS } else { 6 }, log, ..Attempt::default() }
        }
    }

    fn run_with(logs: impl Iterator<Item = String>) -> Run {
        let (info, host, settings, disk) =
            (CompilerInfo::default(), Host::default(), Settings::read([], Path::new("/")), Disk::default());
        run(&Request::default(), &mut Scripted(logs), &Scene::new(&info, &host, &settings, &disk))
    }

    fn undefined(line: usize, name: &str) -> String {
        format!("a.h({line}): error: identifier \"{name}\" is undefined")
    }

    #[test]
    fn an_endless_chain_is_cut_off() {
        let run = run_with((1..).map(|line| undefined(line, ["NAN", "INFINITY"][line % 2])));
        assert_eq!((run.retries.len(), run.repaired), (MAX_RETRIES, false));
        assert_eq!(run.first.log, undefined(1, "INFINITY").as_bytes());
    }

    #[test]
    fn a_repair_that_changes_nothing_is_neither_repeated_nor_reported() {
        let run = run_with(std::iter::repeat(undefined(1, "NAN")));
        assert_eq!((run.retries.len(), run.findings), (1, vec![]));
    }

    #[test]
    fn a_failed_chain_names_what_it_mended_and_what_was_left() {
        let run = run_with([undefined(1, "NAN"), undefined(2, "typo")].into_iter());
        assert_eq!(
            run.findings.iter().map(|finding| &*finding.rule).collect::<Vec<_>>(),
            ["missing-declaration"]
        );
        assert_eq!(run.remaining_error, Some(undefined(2, "typo")));
    }
}
