//! What `benches/` times. This is not part of the library's interface.

use std::sync::Arc;

use crate::engine::gpu::{Bench, Device, Profile, adapters};
use crate::error::{Error, Result};
use crate::fault::ber::{Exposure, Pass, Redraw};
use crate::fault::sampling::Draws;
use crate::fault::site::Site;
use crate::fault::{Fault, FaultModel, Place};
use crate::model::tensor::TensorId;

/// A piece of work that the benchmark harness runs repeatedly.
pub struct Benchmark {
    /// The name under which the timing is reported.
    pub name: String,
    /// The multiply-adds, elements, faults or flips in one run.
    pub units: u64,
    /// Runs the work once.
    pub run: Box<dyn Fn() -> Result<()>>,
}

/// Calls `time` with each kernel of a LeNet campaign on the first GPU adapter, in an order in which the kernels can
/// run.
pub fn kernels(mut time: impl FnMut(Benchmark)) -> Result<()> {
    let adapter = adapters().into_iter().next().ok_or(Error::Device("there is no adapter".into()))?;
    let device = Arc::new(Device::open(&adapter)?);
    for profile in Profile::ALL {
        let mut bench = Bench::new(&device, profile)?;
        for site in bench.sites() {
            for (step, probe) in bench.probes(&site)?.into_iter().enumerate() {
                // The harness may filter this benchmark out, but the next kernel still needs its output.
                probe.run(1)?;
                let name = format!("{}/{}/{step} {}", profile.name, site.name, probe.dispatch.kernel.name);
                time(Benchmark {
                    name,
                    units: probe.products.max(probe.elements),
                    run: Box::new(move || probe.run(1).map(drop)),
                });
            }
        }
    }
    Ok(())
}

/// Benchmarks of making fault masks on the host, for a tensor the size of LeNet's largest.
pub fn masks() -> Vec<Benchmark> {
    const FAULTS: u64 = 100_000;
    let site = Site::new("4.weight", Place::Stored(TensorId(0)), None, &[1024, 3136], 32);
    let draws = Draws::sample(&site, FaultModel::StuckAt, 0, FAULTS);
    let single = move || draws.range(0..FAULTS).into_iter().map(Fault::mask).collect::<Vec<_>>();
    let mut benchmarks = vec![making("stuck-at sample".into(), single)];
    let exposure =
        Exposure { place: site.place, elements: site.elements() as u32, bits: u32::MAX, redraw: Redraw::Repeat };
    for ber in [1e-6, 1e-3] {
        let pass = Pass::flipping(vec![exposure], ber, 0, 0);
        benchmarks.push(making(format!("flips at {ber:e}"), move || pass.flips(&exposure, 0)));
    }
    benchmarks
}

fn making<T>(name: String, make: impl Fn() -> Vec<T> + 'static) -> Benchmark {
    let units = make().len() as u64;
    let run = move || {
        std::hint::black_box(make());
        Ok(())
    };
    Benchmark { name, units, run: Box::new(run) }
}
