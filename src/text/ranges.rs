//! Lists such as `node[01-20],gpu-box` and `/dev/nvidia[0-3,6]`, as Slurm and pdsh write them.

/// No list may stand for more names than this, nor any name be longer.
pub const MAX_NAMES: usize = 4096;
const MAX_LENGTH: usize = 255;

/// The names in their order. The error says what is wrong with the list.
pub fn expand(list: &str) -> Result<Vec<String>, String> {
    expand_up_to(list, MAX_NAMES)
}

/// The reverse, for numbers alone: `0-3,6`. Two in a row are not a range.
pub fn compress(numbers: impl Iterator<Item = u32>) -> String {
    let mut numbers = Vec::from_iter(numbers);
    numbers.sort();
    let runs = numbers
        .chunk_by(|one, next| next - one == 1)
        .map(|run| match run {
            [first, _, .., last] => format!("{first}-{last}"),
            _ => Vec::from_iter(run.iter().map(u32::to_string)).join(","),
        });
    Vec::from_iter(runs).join(",")
}

fn expand_up_to(list: &str, max_names: usize) -> Result<Vec<String>, String> {
    let too_many = || format!("it stands for over {max_names} names");
    let mut names = Vec::new();
    // The beginnings of the names that the current item stands for.
    let mut starts = vec![String::new()];
    let mut rest = list;
    loop {
        let (literal, after) = rest.split_at(rest.find(['[', ',']).unwrap_or(rest.len()));
        if starts
            .iter()
            .any(|start| start.len() + literal.len() > MAX_LENGTH)
        {
            return Err(format!("a name is longer than {MAX_LENGTH} bytes"));
        }
        starts.iter_mut().for_each(|start| start.push_str(literal));
        if let Some(bracketed) = after.strip_prefix('[') {
            let (ranges, after) = bracketed.split_once(']').ok_or("a [ is not closed")?;
            let numbers = numbers(ranges, max_names)?;
            if starts.len() * numbers.len() > max_names {
                return Err(too_many());
            }
            let with_each = |start| numbers.iter().map(move |number| format!("{start}{number}"));
            starts = starts.iter().flat_map(with_each).collect();
            rest = after;
            continue;
        }
        names.extend(starts.into_iter().filter(|name| !name.is_empty()));
        if names.len() > max_names {
            return Err(too_many());
        }
        match after.strip_prefix(',') {
            Some(after) => rest = after,
            None => return Ok(names),
        }
        starts = vec![String::new()];
    }
}

/// `08-10,3` gives `08`, `09`, `10` and `3`.
fn numbers(ranges: &str, max_names: usize) -> Result<Vec<String>, String> {
    const MAX_DIGITS: usize = 9;
    let mut numbers = Vec::new();
    for range in ranges.split(',').map(str::trim) {
        let (low, high) = range.split_once('-').unwrap_or((range, range));
        let (Ok(first), Ok(last), ..=MAX_DIGITS) =
            (low.parse::<u32>(), high.parse::<u32>(), low.len())
        else {
            return Err("brackets must hold numbers and ranges, as in [1,4-6]".into());
        };
        if first > last {
            return Err(format!("the range {first}-{last} runs backwards"));
        }
        if numbers.len() + (last - first) as usize >= max_names {
            return Err(format!("it stands for over {max_names} names"));
        }
        numbers.extend((first..=last).map(|number| format!("{number:0width$}", width = low.len())));
    }
    Ok(numbers)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_keep_their_order_and_their_zeros() {
        let expanded = |list| expand(list).map(|names| names.join(" "));
        assert_eq!(expanded("n[08-10,3],box,"), Ok("n08 n09 n10 n3 box".into()));
        assert_eq!(
            expanded("r[1-2]n[1-2].x"),
            Ok("r1n1.x r1n2.x r2n1.x r2n2.x".into())
        );
        for wrong in ["n[1", "n[3-1]", "n[a]", "n[]", "n[0-99999]", "[0-99][0-99]"] {
            assert!(expand(wrong).is_err(), "{wrong}");
        }
    }

    #[test]
    fn survives_mutation() {
        crate::fuzz::check_text(&["n[08-10,3],box", "r[1-2]n[1-2].x"], |list| {
            expand_up_to(list, 64)
        });
    }
}
