// A line at the foot of the window that says how a change went.

const element = document.getElementById("toast");
let timer;

export function toast(message, tone = "good") {
  // Showing it afresh puts it above a dialog that has opened since.
  element.togglePopover(false);
  element.togglePopover(true);
  element.className = tone;
  element.textContent = message;
  clearTimeout(timer);
  timer = setTimeout(() => element.togglePopover(false), tone === "good" ? 3000 : 10000);
}
