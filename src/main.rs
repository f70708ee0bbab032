use std::process::ExitCode;

fn main() -> ExitCode {
    destination_s3::run(std::env::args_os())
}
