//! Checks every shader with naga, which needs no device.

use std::collections::HashSet;

use naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};
use naga::{AddressSpace, Handle, Module, ScalarKind, Type, TypeInner};

use super::params::Scalar;
use super::profile::TILES;
use super::shader::FILES;
use super::{Dispatch, Kernel, Probe, Profile, forest, network, self_test, test_device};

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

/// Fails unless the module can be written in each driver's language, and stays within what every adapter has.
fn assert_portable(module: &Module, info: &ModuleInfo, kernel: &Kernel) {
    use naga::back::{hlsl, msl, spv};

    let options = spv::Options { lang_version: (1, 3), ..Default::default() };
    spv::write_vec(module, info, &options, None).unwrap_or_else(|error| panic!("SPIR-V of {kernel:?}: {error}"));
    let options = msl::Options { lang_version: (2, 3), ..Default::default() };
    msl::write_string(module, info, &options, &Default::default())
        .unwrap_or_else(|error| panic!("MSL of {kernel:?}: {error}"));
    let options = hlsl::Options { shader_model: hlsl::ShaderModel::V6_0, ..Default::default() };
    let written = hlsl::Writer::new(&mut String::new(), &options, &Default::default()).write(module, info, None);
    assert!(written.is_ok_and(|it| it.entry_point_names.iter().all(Result::is_ok)), "HLSL of {kernel:?}");

    let limits = wgpu::Limits::default();
    let globals = || module.global_variables.iter().map(|(_, global)| global);
    let buffers = globals().filter(|global| matches!(global.space, AddressSpace::Storage { .. })).count();
    let textures = globals().filter(|global| global.space == AddressSpace::Handle).count();
    let shared = globals().filter(|global| global.space == AddressSpace::WorkGroup);
    let bytes: u32 = shared.map(|it| module.types[it.ty].inner.size(module.to_ctx()).next_multiple_of(16)).sum();
    assert!(buffers as u32 <= limits.max_storage_buffers_per_shader_stage, "{kernel:?} has {buffers} buffers");
    assert!(textures as u32 <= limits.max_sampled_textures_per_shader_stage, "{kernel:?} has {textures} textures");
    assert!(bytes <= limits.max_compute_workgroup_storage_size, "{kernel:?} shares {bytes} bytes");
    assert!(kernel.workgroup <= limits.max_compute_invocations_per_workgroup, "{kernel:?}");
}

#[test]
fn every_kernel_translates_for_every_driver_and_its_bindings_and_parameters_match_its_dispatches() {
    let mut seen = HashSet::new();
    let tiled = TILES.map(|(_, tile)| Profile { tile, ..Profile::HARDWARE });
    for profile in Profile::ALL.into_iter().chain(tiled) {
        for dispatch in sample_dispatches(&profile).into_iter().filter(|it| seen.insert(it.kernel.clone())) {
            let (kernel, text) = (&dispatch.kernel, dispatch.kernel.shader().text);
            let module =
                naga::front::wgsl::parse_str(&text).unwrap_or_else(|error| panic!("{}", error.emit_to_string(&text)));
            let mut capabilities = Capabilities::default();
            capabilities.set(Capabilities::SUBGROUP, profile.share_weights);
            capabilities.set(Capabilities::SHADER_INT64, profile.pair_words);
            let info = Validator::new(ValidationFlags::all(), capabilities).validate(&module).unwrap();
            assert_portable(&module, &info, kernel);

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
