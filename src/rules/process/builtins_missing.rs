use std::path::PathBuf;

use crate::{
    cuda::compile_log::CompileLog,
    model::edit::{Edit, Meaning},
    rules::{context::Context, proposal::Proposal, rule::Rule},
    toolkit::{expand, layouts::LIBRARY_FOLDERS, packages::NVRTC},
};

pub static RULE: Rule = Rule {
    name: "builtins-missing",
    summary: "NVRTC cannot find its builtins library",
    explanation: "NVRTC opens `libnvrtc-builtins.so.X.Y` by name. That fails when its folder is not on the loader's path: the \
        13.0 wheel has no `RUNPATH`, and bundlers rename the file.",
    repair: Some(
        "The library beside NVRTC, or in a toolkit that is named or matches, is loaded by its full path.",
    ),
    after,
    ..Rule::BASE
};

fn after(context: &Context, log: &CompileLog) -> Vec<Proposal> {
    let named = log.errors.iter().find_map(|error| error.message.strip_prefix("failed to open "));
    let Some(wanted) =
        named.map(|name| name.trim_end_matches('.')).filter(|name| name.contains("nvrtc-builtins"))
    else {
        return vec![];
    };
    let message = format!("{} cannot find {wanted}", context.compiler.name_and_path());
    let found = candidates(context, wanted);
    if found.is_empty() {
        let reinstall = NVRTC.install_advice(context.compiler.version);
        return vec![RULE.propose(
            message,
            format!("add the folder that holds it to LD_LIBRARY_PATH, or reinstall NVRTC: {reinstall}"),
        )];
    }
    let proposals = found.into_iter().map(|file| {
        let folder = file.parent().unwrap_or(&file).display();
        let advice = format!("add {folder} to LD_LIBRARY_PATH, with the file there under the name {wanted}");
        RULE.propose(&message, advice).repair(
            Meaning::Kept,
            format!("loaded {}", file.display()),
            vec![Edit::LoadLibrary(file)],
        )
    });
    proposals.collect()
}

fn candidates(context: &Context, wanted: &str) -> Vec<PathBuf> {
    let compiler = context.compiler;
    let mut beside: Vec<_> = [&compiler.path, &compiler.loaded_as]
        .into_iter()
        .flatten()
        .filter_map(|file| file.parent())
        .collect();
    beside.dedup();
    let installs =
        context.matching_toolkits().flat_map(|toolkit| toolkit.dirs[0].ancestors().skip(1).take(2));
    let installs = context.settings.toolkits.iter().map(|(_, root)| root.as_path()).chain(installs);
    let folders =
        beside.iter().map(PathBuf::from).chain(installs.flat_map(|root| {
            LIBRARY_FOLDERS.iter().flat_map(move |folder| expand(root, folder, context.disk))
        }));
    if let Some(exact) = folders.map(|folder| folder.join(wanted)).find(|file| context.disk.is_file(file)) {
        return vec![exact];
    }
    // The loader goes by the name inside the file, so a renamed one does as well.
    let release = wanted.rsplit_once(".so").map_or("", |(_, release)| release);
    let mut renamed: Vec<_> = beside
        .iter()
        .flat_map(|folder| {
            let is_builtins = |name: &String| {
                name.contains("nvrtc-builtins")
                    && name.contains(".so")
                    && name.contains(".alt") == wanted.contains(".alt")
            };
            context
                .disk
                .list(folder)
                .into_iter()
                .filter(is_builtins)
                .map(|name| folder.join(name))
                .collect::<Vec<_>>()
        })
        .collect();
    renamed.sort_by_key(|file| !file.to_string_lossy().contains(&format!(".so{release}")));
    renamed
}
