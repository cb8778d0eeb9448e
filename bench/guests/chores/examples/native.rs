//! Prints what the guest's `crunch` gives for as many pairs as its argument says.

#[path = "../src/crunch.rs"]
mod crunch;

fn main() -> Result<(), std::num::ParseIntError> {
    println!("{}", crunch::crunch(std::env::args().nth(1).unwrap_or_default().parse()?));
    Ok(())
}
