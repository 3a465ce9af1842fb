//! What a command can reach. Every server here is the test's own, on loopback.

use std::net::{IpAddr, TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};

use nightdesk_tools::hosts::Listing;
use nightdesk_tools::sandbox::{Grants, SandboxConfig, may_reach};
use serde_json::json;

use super::kit::{Kit, assert_has, complaints, config};
use super::layers::{Layers, in_all_layers, python};
use super::puppet::Stage;
use crate::support::Server;

in_all_layers![
    a_command_has_a_loopback_of_its_own,
    the_machines_ports_are_closed,
    a_port_that_a_command_has_closed_does_not_lead_to_its_next_owner,
    the_proxy_serves_only_what_is_listed,
    a_named_port_needs_no_proxy,
    no_unix_socket_of_the_machine_can_be_reached,
    another_runs_server_is_out_of_reach,
];

fn address(server: &Server) -> &str {
    &server.url["http://".len()..]
}

fn port(server: &Server) -> &str {
    server.url.rsplit(':').next().unwrap()
}

#[test]
fn a_wildcard_reaches_only_public_addresses_of_other_machines() {
    let own: IpAddr = "198.41.0.4".parse().unwrap();
    for (address, is_open) in [
        ("151.101.0.223", true),
        ("2a04:4e42::223", true),
        ("198.41.0.4", false),
        ("127.0.0.1", false),
        ("127.8.0.1", false),
        ("0.0.0.0", false),
        ("::1", false),
        ("::", false),
        ("::ffff:127.0.0.1", false),
        ("10.1.2.3", false),
        ("172.17.0.1", false),
        ("192.168.1.1", false),
        ("100.100.100.200", false),
        ("169.254.169.254", false),
        ("64:ff9b::a9fe:a9fe", false),
        ("fe80::1", false),
        ("fd00:ec2::254", false),
    ] {
        let may = |listing| may_reach(listing, address.parse().unwrap(), |it| it == own);
        let found = [Listing::Unlisted, Listing::Covered, Listing::Named].map(may);
        assert_eq!(found, [false, is_open, true], "{address}");
    }
}

async fn a_command_has_a_loopback_of_its_own(layers: Layers) {
    // The machine has a server on this port, and the command can have one too.
    let taken = Server::answering("the machine's").await;
    let script = format!(
        r#"import asyncio, http.server, threading, urllib.request
for port in [0, {}]:
    server = http.server.HTTPServer(("localhost", port), http.server.SimpleHTTPRequestHandler)
    threading.Thread(target=server.handle_request).start()
    print(urllib.request.urlopen(f"http://localhost:{{port or server.server_port}}/page").read())
async def talk():
    server = await asyncio.start_server(lambda _, to: to.write(b"hi"), "0.0.0.0", 0)
    reader, _ = await asyncio.open_connection("127.0.0.1", server.sockets[0].getsockname()[1])
    print(await reader.read(2))
asyncio.run(talk())
with socket.create_server(("127.0.0.1", 0)) as probe:
    free = probe.getsockname()
with socket.create_server(free) as again:
    assert again.getsockname() == free
    assert socket.socket().connect_ex(free) == 0
    try: socket.socket().bind(free)
    except OSError as error: print(error.strerror)
with socket.socket() as silent:
    silent.bind(("127.0.0.1", 0))
    print(os.strerror(socket.socket().connect_ex(silent.getsockname())))"#,
        port(&taken)
    );
    let kit = layers.shell("");
    let said = kit
        .succeeds(&format!(
            "printf own > page; exec 2> log; {}",
            python(&script)
        ))
        .await;
    assert_eq!(
        said,
        "b'own'\nb'own'\nb'hi'\nAddress already in use\nConnection refused\n"
    );
    let node = r#"node -e 'const s = require("http").createServer((_, r) => r.end("node")).listen(0, async () => {
        console.log(await (await fetch(`http://127.0.0.1:${s.address().port}`)).text()); process.exit() })'"#;
    assert_eq!(kit.succeeds(node).await, "node\n");
    assert!(taken.received().is_empty());
}

async fn the_machines_ports_are_closed(layers: Layers) {
    let server = Server::answering("hello").await;
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    udp.set_nonblocking(true).unwrap();
    let send = python(&format!(
        "socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('127.0.0.1', {}))",
        udp.local_addr().unwrap().port()
    ));
    let fast_open = python(&format!(
        "s = socket.socket(); s.sendto(b'GET / HTTP/1.0\\n\\n', socket.MSG_FASTOPEN, ('127.0.0.1', {})); s.recv(1)",
        port(&server)
    ));
    let get = format!("curl -sS {}", server.url);
    for keys in ["", "sandbox.network = true"] {
        let kit = layers.shell(keys);
        let note = format!(
            "[Sandbox: nothing of this command's own listens on {}, and the machine's ports are closed unless `sandbox.network` names them.]",
            address(&server)
        );
        assert_has(&kit.fails(&get).await, &note);
        kit.fails(&fast_open).await;
        let _ = kit.call("shell", json!({"command": send})).await;
    }
    assert!(server.received().is_empty() && udp.recv(&mut [0]).is_err());

    let open = layers.shell("sandbox.network = 'unrestricted'");
    let output = open.call("shell", json!({"command": get})).await.unwrap();
    assert_eq!((output.text.as_str(), output.untrusted), ("hello", true));
    open.succeeds(&send).await;
    assert_eq!(udp.recv(&mut [0]).unwrap(), 1);
}

async fn a_port_that_a_command_has_closed_does_not_lead_to_its_next_owner(layers: Layers) {
    let kit = layers.shell("");
    let script = python(
        r#"import time
with socket.create_server(("127.0.0.1", 0)) as server:
    address = server.getsockname()
print(address[1], file=open("port", "w"))
while not os.path.exists("taken"): time.sleep(0.01)
print(os.strerror(socket.socket().connect_ex(address)))"#,
    );
    let take = async {
        let port = super::kit::pid_in(&kit.inside("port")).await;
        // If another program has it by now, the command must not reach that one either.
        let next_owner = TcpListener::bind(format!("127.0.0.1:{}", port.trim()));
        std::fs::write(kit.inside("taken"), "").unwrap();
        next_owner
    };
    let (said, _next_owner) = tokio::join!(kit.succeeds(&script), take);
    assert_eq!(said, "Connection refused\n");
}

async fn the_proxy_serves_only_what_is_listed(layers: Layers) {
    let (listed, other) = (Server::answering("page").await, Server::answering("").await);
    let curl = |options: &str, url: &str| format!("curl -fsS --noproxy '' {options} {url}");
    let kit = layers.shell(&format!("sandbox.network = ['{}']", address(&listed)));
    let url = format!("{}/a?b=c", listed.url);
    for options in ["-d body -H 'Host: elsewhere'", "--proxytunnel -d body"] {
        let command = json!({"command": curl(options, &url)});
        let output = kit.call("shell", command).await.unwrap();
        assert_eq!((output.text.as_str(), output.untrusted), ("page", true));
        let request = listed.received().pop().unwrap();
        assert_eq!(
            (&*request.uri.to_string(), &*request.body),
            ("/a?b=c", &b"body"[..])
        );
        assert_eq!(request.header("host"), address(&listed));
        assert_eq!(request.header("proxy-connection"), "");

        let note = format!(
            "[Sandbox: `sandbox.network` does not list {}.]",
            address(&other)
        );
        assert_has(&kit.fails(&curl(options, &other.url)).await, &note);
    }
    let git = format!(
        "no_proxy= NO_PROXY= git ls-remote {}/repo; true",
        listed.url
    );
    kit.succeeds(&git).await;
    let asked = listed.received()[2].clone();
    assert_eq!(
        (asked.uri.path(), asked.header("connection")),
        ("/repo/info/refs", "close")
    );
    let nonsense = r#"exec 3<> "/dev/tcp/127.0.0.1/${https_proxy##*:}"; printf '\xff?\r\n\r\n' >&3; head -1 <&3"#;
    assert_eq!(kit.succeeds(nonsense).await, "HTTP/1.1 400 Bad Request\r\n");

    let public = layers.shell("sandbox.network = true");
    for host in ["127.0.0.1", "localhost", "[::ffff:127.0.0.1]"] {
        for options in ["", "--proxytunnel"] {
            let command = curl(options, &format!("'http://{host}:{}'", port(&other)));
            assert_has(
                &public.fails(&command).await,
                "has a private or local address",
            );
        }
    }
    assert!(other.received().is_empty());
}

async fn a_named_port_needs_no_proxy(layers: Layers) {
    let server = Server::answering("rows").await;
    let kit = layers.shell(&format!(
        "sandbox.network = ['localhost:{}']",
        port(&server)
    ));
    for host in ["localhost", "127.0.0.1"] {
        let command = format!("curl -fsS --noproxy '*' http://{host}:{}", port(&server));
        assert_eq!(kit.succeeds(&command).await, "rows");
    }
}

async fn no_unix_socket_of_the_machine_can_be_reached(layers: Layers) {
    let free = layers.shell("sandbox = 'none'");
    for network in ["true", "'unrestricted'"] {
        let confined = layers.shell(&format!("sandbox.network = {network}"));
        let (stream, datagram) = (confined.inside("s"), confined.inside("d"));
        let name = format!("{}", stream.display());
        let _listeners = (
            UnixListener::bind(&stream).unwrap(),
            UnixDatagram::bind(&datagram).unwrap(),
            UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap(),
        );
        let connect = |to: &str| format!("socket.socket(socket.AF_UNIX).connect({to})");
        let linked = |how: &str, folder: &str| {
            let to = format!("to = {folder} + '/{how}{}'", network.len());
            format!("{to}; os.{how}({stream:?}, to); {}", connect("to"))
        };
        let real_tmp = "os.path.dirname(os.environ['HOME']) + '/tmp'";
        let by_real_name = format!(
            "os.link({stream:?}, {real_tmp} + '/s'); {}",
            connect("os.environ['TMPDIR'] + '/s'")
        );
        assert_has(&confined.fails(&python(&by_real_name)).await, "Error");
        for code in [
            connect(&format!("{stream:?}")),
            connect(&format!("'\\0{name}'")),
            linked("symlink", "os.environ['TMPDIR']"),
            linked("link", "os.environ['TMPDIR']"),
            format!("socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', {datagram:?})"),
            format!("socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b'x', {datagram:?})"),
        ] {
            let said = confined.fails(&python(&code)).await;
            let refusals = ["PermissionError", "ConnectionRefused", "cross-device"];
            assert!(refusals.iter().any(|it| said.contains(it)), "{said}");
            free.succeeds(&python(&code)).await;
        }
    }
}

async fn another_runs_server_is_out_of_reach(layers: Layers) {
    let (first, second) = (layers.shell(""), layers.shell(""));
    let serve = python(
        r#"import time
server = socket.create_server(("127.0.0.1", 0))
print(server.getsockname()[1], file=open("port", "w"))
time.sleep(300)"#,
    );
    let visit = async {
        let port = super::kit::pid_in(&first.inside("port")).await;
        let port = port.trim();
        second
            .fails(&format!("exec 3<> /dev/tcp/127.0.0.1/{port}"))
            .await
    };
    tokio::select! {
        output = first.succeeds(&serve) => panic!("it ended: {output}"),
        said = visit => assert_has(&said, "Connection refused"),
    }
}

#[tokio::test]
async fn setup_reaches_a_local_address_only_if_it_is_named() {
    let server = Server::answering("a package").await;
    let kit = Kit::new(|_| nightdesk_tools::files::toolset());
    let curl = ["curl", "-fsS", "--noproxy", "", &server.url].map(str::to_owned);
    let fetch = async |keys: &str, network| {
        let sandbox = config::<SandboxConfig>(keys).connect(&kit.environment, &[]);
        let grants = Grants {
            network,
            ..Grants::default()
        };
        let finished = sandbox
            .unwrap()
            .run(&curl, &kit.run.workspace, &grants)
            .await;
        finished.unwrap().output()
    };
    assert_has(
        &fetch("", true).await,
        "`sandbox.setup_network` does not name it",
    );
    let named = format!("sandbox.setup_network = ['{}']", address(&server));
    assert_has(&fetch(&named, false).await, "curl: (7)");
    assert!(server.received().is_empty());
    assert_eq!(fetch(&named, true).await, "a package");
}

#[test]
fn a_mistake_in_the_hosts_is_named() {
    let wrong: SandboxConfig = config(
        "sandbox = { network = ['pypi.org', 'https://pypi.org/', 'localhost'], setup_network = ['a*b'] }",
    );
    let said = complaints(|problems| wrong.check(problems));
    assert_has(
        &said,
        "sandbox.network.1: `https://pypi.org/` is not a host",
    );
    assert_has(
        &said,
        "sandbox.network.2: a command has a loopback of its own",
    );
    assert_has(&said, "sandbox.setup_network.0:");
    assert_eq!(said.lines().count(), 3);
}

#[tokio::test]
async fn an_upgrade_is_told_that_the_network_is_narrower() {
    let stage = Stage::new().await;
    for (network, is_told) in [("true", true), ("'unrestricted'", false)] {
        let agent = format!("tools = ['shell']\nsandbox.network = {network}");
        let said = stage.project("", &agent).cli(&["check", "--upgrade"]).await;
        assert_eq!(
            said.stdout.contains("only public hosts"),
            is_told,
            "{said:#?}"
        );
    }
}
