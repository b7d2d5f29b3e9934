//! Calls that take effect exactly once, though a request or its answer is lost.
//!
//! Two of Ballista's calls can be neither dropped nor repeated. An executor's poll reports finished
//! tasks and is answered with new ones, so a job waits for ever if either is lost. A submission
//! that is repeated starts a second job, which writes files that nobody expects.
//!
//! So each such call carries its caller's name and a number, and is repeated until it is answered.
//! The scheduler keeps its last answer to each caller, and replays it when the number is the same:
//!
//! ```text
//! poll 7, "task 3 is done"  ->  notes it, and answers "run task 4"; the answer is lost
//! poll 7, "task 3 is done"  ->  replays "run task 4"
//! poll 8                    ->  forgets answer 7
//! ```

use std::collections::HashMap;
use std::convert::Infallible;
use std::marker::PhantomData;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use ballista_core::serde::protobuf::scheduler_grpc_server::{SchedulerGrpc, SchedulerGrpcServer};
use ballista_core::serde::protobuf::{
    ExecuteQueryResult, GetJobStatusParams, GetJobStatusResult, PollWorkParams, PollWorkResult,
};
use ballista_scheduler::cluster::JobState;
use futures::future::{Either, Shared};
use futures::{FutureExt, TryFutureExt};
use prost::Message;
use tonic::body::Body;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::codegen::{BoxFuture, Service, http};
use tonic::server::{Grpc, NamedService, UnaryService};
use tonic::{Request, Response, Status};

use super::connection::{MAX_MESSAGE_BYTES, RETRY_INTERVAL, SchedulerClient};
use super::recovery;
use crate::runtime::lock;

/// Its value is the caller's name, a space, and the number of the call.
const CALL_HEADER: &str = "rankfold-call";
/// Long after the caller has given up, or has been given up for dead.
const KEEP_ANSWERS: Duration = Duration::from_secs(600);
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(5);

/// A request that may be sent any number of times. Each caller's numbers must rise.
pub fn numbered<T>(message: T, caller: &str, number: u64) -> Result<Request<T>, Status> {
    let call = format!("{caller} {number}").parse();
    let call = call.map_err(|_| Status::invalid_argument("a caller's name is not ASCII"))?;
    let mut request = Request::new(message);
    request.metadata_mut().insert(CALL_HEADER, call);
    Ok(request)
}

fn caller_and_number<T>(request: &Request<T>) -> Option<(String, u64)> {
    let call = request.metadata().get(CALL_HEADER)?.to_str().ok()?;
    let (caller, number) = call.split_once(' ')?;
    Some((caller.to_owned(), number.parse().ok()?))
}

struct LastCall<T> {
    number: u64,
    received: Instant,
    answer: Shared<BoxFuture<T, Status>>,
}

/// The last answer to each caller.
#[derive(Clone, Default)]
struct Answers<T>(Arc<Mutex<HashMap<String, LastCall<T>>>>);

impl<T: Clone + Send + Sync + 'static> Answers<T> {
    fn replay_or<R, F>(
        &self,
        request: Request<R>,
        handle: impl FnOnce(Request<R>) -> F,
    ) -> BoxFuture<Response<T>, Status>
    where
        F: Future<Output = Result<Response<T>, Status>> + Send + 'static,
    {
        let Some((caller, number)) = caller_and_number(&request) else {
            return handle(request).boxed();
        };
        let mut calls = lock(&self.0);
        match calls.get(&caller) {
            Some(last) if last.number > number => {
                return futures::future::err(Status::cancelled("a later call came first")).boxed();
            }
            Some(last) if last.number == number && !matches!(last.answer.peek(), Some(Err(_))) => {
                return last.answer.clone().map_ok(Response::new).boxed();
            }
            Some(_) => {}
            None => calls.retain(|_, last| last.received.elapsed() < KEEP_ANSWERS),
        }
        // As a task of its own, the call is not left half done when its connection is cut.
        let task = tokio::spawn(handle(request).map_ok(Response::into_inner));
        let answer = task.unwrap_or_else(|panic| Err(Status::internal(panic.to_string())));
        let answer = answer.boxed().shared();
        let last = LastCall {
            number,
            received: Instant::now(),
            answer: answer.clone(),
        };
        calls.insert(caller, last);
        answer.map_ok(Response::new).boxed()
    }
}

/// The scheduler's service, which replays its answers to polls and submissions, and vets successes.
#[derive(Clone)]
pub struct ReplayingScheduler<S> {
    scheduler: Arc<S>,
    jobs: Arc<dyn JobState>,
    polls: Answers<PollWorkResult>,
    submissions: Answers<ExecuteQueryResult>,
}

impl<S> ReplayingScheduler<S> {
    pub fn new(scheduler: S, jobs: Arc<dyn JobState>) -> Self {
        Self {
            scheduler: Arc::new(scheduler),
            jobs,
            polls: Answers::default(),
            submissions: Answers::default(),
        }
    }
}

impl<S> NamedService for ReplayingScheduler<S> {
    const NAME: &str = SchedulerGrpcServer::<S>::NAME;
}

impl<S: SchedulerGrpc> Service<http::Request<Body>> for ReplayingScheduler<S> {
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<Self::Response, Infallible>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        let scheduler = Arc::clone(&self.scheduler);
        match request.uri().path().rsplit('/').next() {
            Some("PollWork") => {
                let answers = self.polls.clone();
                let poll = |request| async move { scheduler.poll_work(request).await };
                respond(request, move |request| answers.replay_or(request, poll))
            }
            Some("ExecuteQuery") => {
                let answers = self.submissions.clone();
                let submit = |request| async move { scheduler.execute_query(request).await };
                respond(request, move |request| answers.replay_or(request, submit))
            }
            Some("GetJobStatus") => {
                let jobs = Arc::clone(&self.jobs);
                respond(request, move |request| {
                    vetted_status(scheduler, jobs, request).boxed()
                })
            }
            _ => SchedulerGrpcServer::from_arc(scheduler)
                .max_decoding_message_size(MAX_MESSAGE_BYTES)
                .max_encoding_message_size(MAX_MESSAGE_BYTES)
                .call(request),
        }
    }
}

async fn vetted_status<S: SchedulerGrpc>(
    scheduler: Arc<S>,
    jobs: Arc<dyn JobState>,
    request: Request<GetJobStatusParams>,
) -> Result<Response<GetJobStatusResult>, Status> {
    let mut answer = scheduler.get_job_status(request).await?;
    if let Some(job) = &mut answer.get_mut().status {
        recovery::vet(job, &*jobs).await;
    }
    Ok(answer)
}

/// Stands for the scheduler in Ballista's poll loop, and repeats each poll until it is answered.
pub struct RepeatingPoller {
    executor_id: String,
    polls_sent: u64,
    for_polls: SchedulerClient,
    /// On a connection of its own, where nothing waits behind a large task.
    for_heartbeats: SchedulerClient,
}

impl RepeatingPoller {
    pub fn new(
        executor_id: String,
        for_polls: SchedulerClient,
        for_heartbeats: SchedulerClient,
    ) -> Self {
        Self {
            executor_id,
            polls_sent: 0,
            for_polls,
            for_heartbeats,
        }
    }
}

impl Service<http::Request<Body>> for RepeatingPoller {
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<Self::Response, Infallible>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        self.polls_sent += 1;
        let number = self.polls_sent;
        let caller = self.executor_id.clone();
        let mut scheduler = self.for_polls.clone();
        let for_heartbeats = self.for_heartbeats.clone();
        let repeat = async move |poll: PollWorkParams| {
            // Only the first try has heartbeats, so an executor whose polls all fail is given up.
            let first_try = scheduler.poll_work(numbered(poll.clone(), &caller, number)?);
            let mut answer = with_heartbeats(first_try, &poll, for_heartbeats).await;
            while answer.is_err() {
                tokio::time::sleep(RETRY_INTERVAL).await;
                let request = numbered(poll.clone(), &caller, number)?;
                answer = scheduler.poll_work(request).await;
            }
            answer.map(|answer| Response::new(answer.into_inner()))
        };
        respond(request, move |poll| repeat(poll.into_inner()).boxed())
    }
}

/// A poll is an executor's sign of life. While one is slow, polls that ask for nothing stand in.
async fn with_heartbeats<T>(
    answer: impl Future<Output = T>,
    poll: &PollWorkParams,
    mut scheduler: SchedulerClient,
) -> T {
    let heartbeats = async {
        loop {
            tokio::time::sleep(HEARTBEAT_INTERVAL).await;
            let heartbeat = PollWorkParams {
                metadata: poll.metadata.clone(),
                ..PollWorkParams::default()
            };
            let _ = scheduler.poll_work(heartbeat).await;
        }
    };
    match futures::future::select(Box::pin(answer), Box::pin(heartbeats)).await {
        Either::Left((answer, _)) | Either::Right((answer, _)) => answer,
    }
}

/// Answers one gRPC request with what `handle` makes of its message.
fn respond<In, Out>(
    request: http::Request<Body>,
    handle: impl FnOnce(Request<In>) -> BoxFuture<Response<Out>, Status> + Send + 'static,
) -> BoxFuture<http::Response<Body>, Infallible>
where
    In: Message + Default + 'static,
    Out: Message + 'static,
{
    let mut grpc = Grpc::new(Protobuf::<(In, Out)>(PhantomData))
        .max_decoding_message_size(MAX_MESSAGE_BYTES)
        .max_encoding_message_size(MAX_MESSAGE_BYTES);
    Box::pin(async move { Ok(grpc.unary(Handler(Some(handle)), request).await) })
}

struct Handler<F>(Option<F>);

impl<In, Out: Send + 'static, F> UnaryService<In> for Handler<F>
where
    F: FnOnce(Request<In>) -> BoxFuture<Response<Out>, Status>,
{
    type Response = Out;
    type Future = BoxFuture<Response<Out>, Status>;

    fn call(&mut self, request: Request<In>) -> Self::Future {
        match self.0.take() {
            Some(handle) => handle(request),
            None => futures::future::err(Status::internal("a call has two requests")).boxed(),
        }
    }
}

/// Joins prost's messages to tonic's framing.
struct Protobuf<T>(PhantomData<T>);

impl<In: Message + Default + 'static, Out: Message + 'static> Codec for Protobuf<(In, Out)> {
    type Encode = Out;
    type Decode = In;
    type Encoder = Protobuf<Out>;
    type Decoder = Protobuf<In>;

    fn encoder(&mut self) -> Self::Encoder {
        Protobuf(PhantomData)
    }

    fn decoder(&mut self) -> Self::Decoder {
        Protobuf(PhantomData)
    }
}

impl<T: Message> Encoder for Protobuf<T> {
    type Item = T;
    type Error = Status;

    fn encode(&mut self, message: T, out: &mut EncodeBuf<'_>) -> Result<(), Status> {
        let encoded = message.encode(out);
        encoded.map_err(|cause| Status::internal(cause.to_string()))
    }
}

impl<T: Message + Default> Decoder for Protobuf<T> {
    type Item = T;
    type Error = Status;

    fn decode(&mut self, bytes: &mut DecodeBuf<'_>) -> Result<Option<T>, Status> {
        let message = T::decode(bytes).map(Some);
        message.map_err(|cause| Status::invalid_argument(cause.to_string()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::bridge::block_on;

    #[test]
    fn a_repeated_call_gets_the_first_answer_and_a_late_one_has_no_effect() {
        let answers = Answers::<u32>::default();
        let call = |caller, number, fresh| {
            let request = numbered((), caller, number).unwrap();
            let handle = |_| async move { Ok(Response::new(fresh)) };
            let answer = block_on(async { answers.replay_or(request, handle).await }).unwrap();
            answer.ok().map(Response::into_inner)
        };
        assert_eq!(call("a", 1, 10), Some(10));
        assert_eq!(call("b", 1, 20), Some(20));
        assert_eq!(call("a", 1, 30), Some(10));
        assert_eq!(call("a", 2, 40), Some(40));
        assert_eq!(call("a", 1, 50), None);
    }
}
