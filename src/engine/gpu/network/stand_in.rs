//! A stand-in for a device, which takes a set time for each batch and makes up the results. It shows how fast the
//! host's side of a campaign is, and how long a card would wait for it.

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::backend::Programs;
use super::counting::Counting;
use super::golden::chunk_inputs;
use super::job::Job;
use super::made_up::MadeUp;
use super::schedule::{Pace, Schedule};
use super::workspace::{Chunk, Order, Queue};
use crate::dataset::Dataset;
use crate::engine::executor::{Answers, Backend, Copies, Executor, Flips, Observer, Recorder};
use crate::engine::gpu::{Buffer, Profile};
use crate::engine::{Engine, Watch};
use crate::error::{Error, Result};
use crate::model::network::Network;
use crate::outcome::{Prediction, Rule, Task};
use crate::plan::{Graph, Plan};

/// The largest buffer of the card that is imitated, in words: 1 GiB.
const BINDING: usize = 1 << 28;

/// What a stand-in has done so far. Clones share it.
#[derive(Clone, Default)]
pub struct Activity(Arc<Mutex<Timeline>>);

#[derive(Default)]
struct Timeline {
    /// When the first batch began, and when the last one ends.
    span: Option<[Instant; 2]>,
    busy: Duration,
    batches: u64,
    /// The batches that were sent only after all earlier ones had been received.
    late_batches: u64,
}

impl Activity {
    pub fn batches(&self) -> u64 {
        self.timeline().batches
    }

    /// The batches that the device must wait for however fast the host is, since none was on its way when they were
    /// sent.
    pub fn late_batches(&self) -> u64 {
        self.timeline().late_batches
    }

    /// The share of the time from the first batch to the last in which the device had no work.
    pub fn idle_share(&self) -> f64 {
        let timeline = self.timeline();
        timeline.span.map_or(0.0, |[start, end]| 1.0 - timeline.busy.div_duration_f64(end - start))
    }

    /// Puts a batch after those that are running, and says when it will end.
    fn add(&self, length: Duration, is_late: bool) -> Instant {
        let (mut timeline, now) = (self.timeline(), Instant::now());
        let [start, free] = timeline.span.unwrap_or([now; 2]);
        let end = free.max(now) + length;
        timeline.span = Some([start, end]);
        timeline.busy += length;
        timeline.batches += 1;
        timeline.late_batches += u64::from(is_late);
        end
    }

    fn timeline(&self) -> MutexGuard<'_, Timeline> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// An engine that does the host's work for a card that takes `batch_time` for each batch. It serves single faults in a
/// classifier, and its counts mean nothing.
pub fn stand_in_engine(
    network: &Network,
    (dataset, rule, golden): (Arc<Dataset>, Rule, Vec<Prediction>),
    batch_time: Duration,
) -> Result<(Box<dyn Engine>, Activity)> {
    if rule.task != Task::Classification || network.checks_ranges() {
        return Err(Error::Usage("the stand-in device serves only classifiers without range checks".into()));
    }
    let answers = Answers::new(Arc::new(Graph::new(Arc::new(network.clone()))), dataset, rule, golden);
    let (mut profile, activity) = (Profile::HARDWARE, Activity::default());
    profile.limits.binding = BINDING;
    let (programs, pace) = Default::default();
    let backend = StandIn { profile, batch_time, activity: activity.clone(), programs, pace };
    Ok((Box::new(Executor::on(backend, answers, profile.shortcuts)), activity))
}

struct StandIn {
    profile: Profile,
    batch_time: Duration,
    activity: Activity,
    programs: Programs,
    pace: Pace,
}

impl Backend for StandIn {
    fn run(
        &mut self,
        plan: &Arc<Plan>,
        copies: Copies<'_>,
        recorder: &mut Recorder<'_>,
        watch: &dyn Watch,
    ) -> Result<()> {
        let Self { profile, batch_time, activity, programs, pace } = self;
        let (programs, answers) = (programs.of(plan, recorder, profile, 0), recorder.answers);
        let made_up = MadeUp { copies, answers, wants_outputs: recorder.wants_outputs() };
        let queue = &mut TimedQueue { profile, batch_time: *batch_time, activity, made_up, running: VecDeque::new() };
        let mut job = Counting::new((plan, &programs), profile, copies, recorder, 0);
        let (span, end) = job.inputs();
        let (size, mut schedule) =
            (chunk_inputs(&answers.graph, profile, span.len()), Schedule::new(&programs, &mut job, pace, watch));
        for inputs in (span.start..end).step_by(size).map(|first| first..span.end.min(first + size)) {
            let chunk = Chunk { expected: schedule.job.expected(&inputs), inputs, golden: Default::default() };
            schedule.feed(queue, &Rc::new(chunk), &mut (0..copies.len()))?;
        }
        schedule.finish(queue)
    }

    fn observe(
        &mut self,
        _: &Arc<Plan>,
        _: &[Flips<'_>],
        _: &mut Recorder<'_>,
        _: &mut Observer<'_, '_>,
        _: &dyn Watch,
    ) -> Result<()> {
        Err(Error::Device("the stand-in device has nothing to observe".into()))
    }

    fn outputs(&self, _: Network, _: Dataset, _: &dyn Watch) -> Result<Vec<Vec<f32>>> {
        Err(Error::Invalid("the stand-in device computes nothing".into()))
    }

    fn times(&self) -> Vec<(&'static str, Duration)> {
        Vec::new()
    }
}

struct TimedQueue<'a> {
    profile: &'a Profile,
    batch_time: Duration,
    activity: &'a Activity,
    made_up: MadeUp<'a>,
    /// When each batch ends, and its results.
    running: VecDeque<(Instant, Vec<Vec<u32>>)>,
}

impl Queue for TimedQueue<'_> {
    fn profile(&self) -> &Profile {
        self.profile
    }

    fn send(&mut self, order: &Order<'_>) -> Result<Vec<Buffer>> {
        // A real upload costs the host a copy, so the stand-in makes one too.
        std::hint::black_box(order.load.clone());
        let end = self.activity.add(self.batch_time, self.running.is_empty());
        self.running.push_back((end, self.made_up.results(order)));
        Ok(Vec::new())
    }

    fn receive(&mut self) -> Result<Vec<Vec<u32>>> {
        let (end, results) = self.running.pop_front().expect("a batch was sent");
        std::thread::sleep(end.saturating_duration_since(Instant::now()));
        Ok(results)
    }
}
