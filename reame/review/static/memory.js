// What the tab keeps through a reload. Local storage would show it to whatever listens on this port later.

export class Memory {
  // `job` names the output, and `session` one start of `reame review`.
  constructor(job, session) {
    const kept = JSON.parse(sessionStorage.getItem(job) ?? "{}");
    this.job = job;
    this.session = session;
    this.drafts = kept.drafts ?? {}; // By row: the cells that are typed and not saved.
    this.openRow = kept.openRow ?? null;
    // For each decision, the call that undoes it. A new session could not undo those of the last.
    this.decisions = kept.session === session ? kept.decisions : [];
  }

  keep() {
    sessionStorage.setItem(this.job, JSON.stringify(this));
  }
}
