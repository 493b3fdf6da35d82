//! The profile's page, in Chromium.

use super::*;

/// Runs in a page that has the profile in a frame, and leaves its answers as that page's text.
const INSPECTOR: &str = r##"<!doctype html><iframe src="profile.html" width="1200" height="800"></iframe><script>
onload = () => {
  const view = frames[0], page = view.document, rows = [...page.querySelectorAll(".source > tbody > tr[id]")];
  const alpha = row => +(view.getComputedStyle(row).backgroundColor.match(/^rgba\(.*, (.*)\)$/)?.[1] ?? 1);
  const hottest = () => rows.reduce((a, b) => alpha(b) > alpha(a) ? b : a);
  const row = text => rows.find(row => row.lastChild.textContent.includes(text));
  const answers = [page.title.startsWith("Profile of "), page.scripts.length, page.querySelectorAll("b").length];
  answers.push(view.performance.getEntriesByType("resource").length);
  for (const label of [...page.querySelectorAll("label")].slice(3)) {
    label.click();
    answers.push([...hottest().cells].slice(4, 6).map(cell => cell.innerText).join("/"));
  }
  const wide = row("floats[33 * t]"), before = wide.offsetHeight;
  wide.querySelector("summary").click();
  answers.push(wide.offsetHeight > before, wide.innerText.includes("st.volatile"), wide.innerText.includes("STG"));
  answers.push([...page.links].every(link => page.getElementById(link.hash.slice(1))));
  answers.push(rows.some(row => row.innerText.includes("<b>&amp;</b><script>")));
  document.body.textContent = "answers " + answers.join(" ");
};
</script>"##;

#[test]
fn the_page_is_a_heat_map_that_needs_nothing_else() {
    let scratch = Scratch::default();
    let mut profile = command(&scratch, "profile", "cpu");
    profile.env("CUDA_HOME", wavescope_testing::nvcc().with_file_name(".."));
    succeed(profile.args(["--sass", "--skip", "scattered", &optimised("patterns.cu"), "<b>"]));
    fs::write(scratch.join("inspector.html"), INSPECTOR).unwrap();
    let mut chromium = Command::new("timeout");
    chromium.args([
        "100",
        "chromium",
        "--headless",
        "--disable-gpu",
        "--no-first-run",
        "--disable-sync",
    ]);
    chromium.args([
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-quic",
    ]);
    chromium.args(nix::unistd::geteuid().is_root().then_some("--no-sandbox"));
    chromium.arg(format!("--user-data-dir={}", scratch.join("browser").display()));
    chromium.args(["--allow-file-access-from-files", "--dump-dom"]);
    let run = succeed(chromium.arg(format!("file://{}", scratch.join("inspector.html").display())));
    assert!(
        run.stdout.contains("answers true 0 0 0 32.0/ /62 true true true true true<"),
        "{}",
        run.stdout
    );
}
