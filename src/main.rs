//! The `bitstorm` command.

fn main() -> std::process::ExitCode {
    bitstorm::command_line()
}
