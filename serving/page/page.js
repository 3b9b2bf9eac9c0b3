// Check each score as it is typed, and move on from those that have one digit. Doing so for the two that run to 20
// would put a stray second digit into the next item.
const boxes = [...document.querySelectorAll("[data-maximum]")];

// A Tab typed from habit would skip an item and shift every later score, so the first one after a move does nothing.
let hasJustMoved = false;
document.addEventListener("keydown", (event) => {
  if (hasJustMoved && event.key === "Tab" && !event.shiftKey) event.preventDefault();
  hasJustMoved = false;
});
document.addEventListener("pointerdown", () => (hasJustMoved = false));

boxes.forEach((box, position) => {
  const maximum = Number(box.dataset.maximum);
  box.addEventListener("focus", () => box.select());
  box.addEventListener("input", () => {
    const text = box.value.trim();
    const isScore = /^(0|[1-9]\d?)$/.test(text) && Number(text) <= maximum;
    document.getElementById(`error-${box.id}`)?.remove();
    box.setAttribute("aria-invalid", Boolean(text) && !isScore);
    if (text && !isScore) {
      const message = Object.assign(document.createElement("p"), {
        id: `error-${box.id}`, className: "error", role: "alert", textContent: `Enter a whole number from 0 to ${maximum}.`,
      });
      box.closest(".item").append(message);
    } else if (isScore && maximum < 10) {
      (boxes[position + 1] ?? document.getElementById("calculate")).focus();
      hasJustMoved = true;
    }
  });
});
