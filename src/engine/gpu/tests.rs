//! What naga can check of every shader.

use std::collections::HashSet;

use naga::valid::{Capabilities, ValidationFlags, Validator};
use naga::{Handle, Module, ScalarKind, Type, TypeInner};

use super::params::Scalar;
use super::shader::FILES;
use super::{Dispatch, Probe, Profile, forest, network, self_test, test_device};

fn sample_dispatches(profile: &Profile) -> Vec<Dispatch<()>> {
    let mut all = vec![self_test::arithmetic((), ()), Probe::peak(&test_device()).unwrap().dispatch.bind(drop)];
    all.extend(profile.share_weights.then(|| self_test::shuffle(())));
    [all, network::tests::plans::sample_dispatches(profile), forest::tests::sample_dispatches(profile)].concat()
}

/// The words of a value as naga lays them out.
fn scalars(module: &Module, of: Handle<Type>, path: &str, offset: usize) -> Vec<Scalar> {
    let name = |scalar: &naga::Scalar| if scalar.kind == ScalarKind::Float { "f32" } else { "u32" };
    match &module.types[of].inner {
        TypeInner::Scalar(scalar) => vec![(path.into(), offset, name(scalar))],
        TypeInner::Vector { size, scalar } => {
            (0..*size as usize).map(|at| (format!("{path}.{at}"), offset + 4 * at, name(scalar))).collect()
        }
        TypeInner::Struct { members, .. } => (members.iter())
            .flat_map(|member| {
                let path = format!("{path}.{}", member.name.as_ref().unwrap());
                scalars(module, member.ty, &path, offset + member.offset as usize)
            })
            .collect(),
        other => panic!("{other:?} is no parameter"),
    }
}

#[test]
fn every_kernel_is_valid_wgsl_and_its_bindings_and_parameters_match_its_dispatches() {
    let mut seen = HashSet::new();
    for profile in Profile::ALL {
        for dispatch in sample_dispatches(&profile).into_iter().filter(|it| seen.insert(it.kernel.clone())) {
            let (kernel, text) = (&dispatch.kernel, dispatch.kernel.shader().text);
            let module =
                naga::front::wgsl::parse_str(&text).unwrap_or_else(|error| panic!("{}", error.emit_to_string(&text)));
            let mut capabilities = Capabilities::default();
            capabilities.set(Capabilities::SUBGROUP, profile.share_weights);
            capabilities.set(Capabilities::SHADER_INT64, profile.pair_words);
            Validator::new(ValidationFlags::all(), capabilities).validate(&module).unwrap();

            let bound = || module.global_variables.iter().filter_map(|(_, it)| Some((it.binding?.binding, it.ty)));
            let buffers = bound().filter(|(binding, _)| *binding > 0).count();
            assert_eq!(buffers, dispatch.reads.len() + dispatch.writes.len(), "{kernel:?}");
            let declared = bound().find(|(binding, _)| *binding == 0).map(|(_, of)| scalars(&module, of, "", 0));
            assert_eq!(dispatch.params.scalars(), declared.unwrap_or_default(), "{kernel:?}");
        }
    }
    let folders = FILES.dirs().filter(|folder| !folder.path().ends_with("tests"));
    for file in FILES.files().chain(folders.flat_map(|folder| folder.files())) {
        let checked = seen.iter().any(|kernel| file.path() == kernel.file);
        assert!(checked || !file.contents_utf8().unwrap().contains("@compute"), "no sample of {:?}", file.path());
    }
}
