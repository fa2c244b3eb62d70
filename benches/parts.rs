//! Criterion benchmarks of the kernels and of mask generation. `benches/peers.py` times whole campaigns.

use std::time::Duration;

use bitstorm::benchmarks::{self, Benchmark};
use criterion::{Criterion, Throughput, criterion_group, criterion_main};

fn time(criterion: &mut Criterion, group: &str, benchmark: Benchmark) {
    let mut group = criterion.benchmark_group(group);
    group.throughput(Throughput::Elements(benchmark.units));
    group.bench_function(&benchmark.name, |bencher| bencher.iter(|| (benchmark.run)().unwrap()));
    group.finish();
}

fn kernels(criterion: &mut Criterion) {
    benchmarks::kernels(|benchmark| time(criterion, "kernels", benchmark)).unwrap();
}

fn masks(criterion: &mut Criterion) {
    benchmarks::masks().into_iter().for_each(|benchmark| time(criterion, "masks", benchmark));
}

criterion_group! {
    name = parts;
    config = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_secs(1));
    targets = kernels, masks
}
criterion_main!(parts);
