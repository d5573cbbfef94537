//! GPU targets, and which of them a GPU can run.

use crate::{cuda::version::Version, strings::matching::leading_number};

/// Embedded GPUs share no cubins with their neighbours.
const TEGRA: [u32; 8] = [32, 53, 62, 72, 87, 88, 101, 110];
/// The first CUDA release that compiles for each compute capability.
const INTRODUCED: [(u32, Version); 11] = [
    (80, Version::new(11, 0)),
    (86, Version::new(11, 1)),
    (87, Version::new(11, 4)),
    (89, Version::new(11, 8)),
    (90, Version::new(11, 8)),
    (100, Version::new(12, 8)),
    (101, Version::new(12, 8)),
    (103, Version::new(12, 9)),
    (110, Version::new(13, 0)),
    (120, Version::new(12, 8)),
    (121, Version::new(12, 9)),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    /// `sm_` gives a cubin, and `compute_` only PTX.
    pub real: bool,
    pub capability: u32,
    /// `a` or `f`, for instructions that later GPUs may lack.
    pub suffix: Option<char>,
}

impl Target {
    pub fn parse(text: &str) -> Option<Self> {
        let (kind, rest) = text.split_once('_').filter(|(kind, _)| ["sm", "compute"].contains(kind))?;
        let digits = rest.strip_suffix(['a', 'f']).unwrap_or(rest);
        let capability = leading_number(digits).filter(|number| number.to_string() == digits)?;
        Some(Self { real: kind == "sm", capability, suffix: rest[digits.len()..].chars().next() })
    }

    /// The best of `supported` that a GPU of this target can run.
    pub fn nearest(self, supported: &[u32]) -> Option<Self> {
        // CUDA 13 renamed 101 to 110. Its driver takes PTX under the old name, but no cubin.
        match self.capability {
            101 if supported.contains(&110) => return Some(Self { capability: 110, ..self }),
            110 if supported.contains(&101) => {
                return Some(Self { capability: 101, real: false, suffix: None });
            }
            _ => {}
        }
        let older = || {
            supported
                .iter()
                .copied()
                .filter(|&known| known == self.capability || (known < self.capability && known != 101))
        };
        let cubin = older().filter(|&known| self.real && cubin_runs_on(known, self.capability)).max();
        Some(Self { real: cubin.is_some(), capability: cubin.or(older().max())?, suffix: None })
    }

    /// Whether a GPU has this compute capability, or a future one may.
    pub fn is_plausible(self) -> bool {
        const UP_TO_HOPPER: [u32; 25] = [
            10, 11, 12, 13, 20, 21, 30, 32, 35, 37, 50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 88, 89,
            90,
        ];
        UP_TO_HOPPER.contains(&self.capability) || (100..200).contains(&self.capability)
    }

    pub fn introduced(self) -> Option<Version> {
        let (_, version) = INTRODUCED.iter().find(|(capability, _)| *capability == self.capability)?;
        Some(if self.suffix.is_some() { Version::new(12, 0).max(*version) } else { *version })
    }
}

impl std::fmt::Display for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{}_{}{}",
            if self.real { "sm" } else { "compute" },
            self.capability,
            String::from_iter(self.suffix)
        )
    }
}

pub fn cubin_runs_on(cubin: u32, gpu: u32) -> bool {
    cubin == gpu
        || (cubin / 10 == gpu / 10 && cubin < gpu && !TEGRA.contains(&cubin) && !TEGRA.contains(&gpu))
}

/// The last CUDA release that compiles for a compute capability, where a later one has dropped it.
pub fn last_supported_by(capability: u32) -> Option<Version> {
    match capability {
        ..35 => Some(Version::new(10, 2)),
        35..50 => Some(Version::new(11, 8)),
        50..75 => Some(Version::new(12, 9)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nearest_target_is_one_that_the_gpu_runs() {
        let (old, new): (&[u32], &[u32]) = (&[75, 80, 86, 87], &[90, 100, 101, 120]);
        for (asked, supported, expected) in [
            ("sm_89", old, "sm_86"),
            ("sm_90", old, "compute_87"),
            ("compute_89", old, "compute_87"),
            ("sm_90a", new, "sm_90"),
            ("sm_103", new, "sm_100"),
            ("sm_110", new, "compute_101"),
            ("sm_101a", &[100, 110], "sm_110a"),
            ("sm_121f", new, "sm_120"),
        ] {
            assert_eq!(
                Target::parse(asked).unwrap().nearest(supported).unwrap().to_string(),
                expected,
                "{asked}"
            );
        }
        assert_eq!(Target::parse("sm_61").unwrap().nearest(old), None);
        assert_eq!(Target::parse("sm_9x"), None);
    }
}
