//! Accepts connections, and at the end lets the requests on them finish.

use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;

/// Longer than a load balancer's usual minute, so that it is the one to close a connection.
const IDLE: Duration = Duration::from_secs(75);
const GRACE: Duration = Duration::from_secs(10);

pub async fn until_stopped(listener: TcpListener, router: Router, deadline: Duration) -> std::io::Result<()> {
    let (open, mut http, mut stop) =
        (GracefulShutdown::new(), http1::Builder::new(), std::pin::pin!(stop_signal()?));
    http.timer(TokioTimer::new()).header_read_timeout(IDLE);
    eprintln!("Listening on http://{}", listener.local_addr()?);
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            () = &mut stop => break,
        };
        let Ok((stream, _)) = accepted else {
            // Most likely out of file descriptors, which only time can free.
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        stream.set_nodelay(true).ok();
        tokio::spawn(
            open.watch(http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router.clone()))),
        );
    }
    drop(listener);
    eprintln!("Stopping");
    tokio::time::timeout(deadline + GRACE, open.shutdown()).await.ok();
    Ok(())
}

#[cfg(unix)]
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}
