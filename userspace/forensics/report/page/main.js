// Starts the page at its first denial, or else its first alert.

function start() {
  const source = byId("record");
  const view = new View(readRecord(source.textContent || ""));
  const { events } = view.record;
  source.remove();
  showSummary(view);
  document.body.classList.add("ready");
  new Timeline(view);
  new Tree(view);
  new EventList(view);
  view.chosen = events.find((event) => tone(event) === "denied") || events.find(tone) || null;
  view.changed();
}

start();
