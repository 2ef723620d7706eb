// The address holds the group, as #group=KEY&section=ID, so links, reload and Back all show what the picker says.
const picker = byId("group");
const pageTitle = document.title;
const addressOf = (key, id) => `#group=${encodeURIComponent(key)}${id ? `&section=${id}` : ""}`;

function follow(scroll) {
  const asked = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B"));
  const key = asked.get("group") ?? "all";
  const entry = data.groups.find((group) => group.key === key) ?? { key, name: "Unknown peer group" };
  picker.value = key;
  if (document.body.dataset.drawn !== key) showGroup(entry);
  document.title = key === "all" ? pageTitle : `${entry.name} · ${pageTitle}`;
  put("printed-with", key !== "all" && ` · printed with ${entry.name}`);
  document.body.classList.toggle("whole", key === "all");
  for (const link of document.querySelectorAll("nav a")) {
    link.href = addressOf(key, link.dataset.section);
    link.hidden = Boolean(byId(link.dataset.section).closest("[hidden]"));
  }
  if (scroll) byId(asked.get("section"))?.scrollIntoView();
}

put(
  "group",
  data.groups.map(({ key, name, suppressed }) => new Option(suppressed ? `${name} (suppressed)` : name, key)),
);
picker.addEventListener("change", () => {
  location.hash = addressOf(picker.value);
  follow(false);
});
document.querySelector("nav").addEventListener("click", ({ target }) => byId(target.dataset.section)?.scrollIntoView());
addEventListener("hashchange", () => follow(true));
addEventListener("pageshow", () => follow(false));
follow(true);
