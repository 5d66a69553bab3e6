--- The current session's review, kept current from what the daemon says is stale.
local daemon = require("agentls.daemon")
local documents = require("agentls.editor.documents")
local sessions = require("agentls.sessions")
local signal = require("agentls.signal")
local task = require("agentls.task")

local api = vim.api
local M = {}

local PAUSE_MS = 60
local MAX_PATHS = 2000 -- with more stale files than this, all are listed again
local MAX_WAIT_MS = 3000

M.paths = {} ---@type string[] in order
M.files = {} ---@type table<string, table> the protocol's FileChange by path, without its hunks
M.hunks = {} ---@type table<string, table[]> by path; only for files that were wanted since they last changed
M.skipped, M.notes = {}, {}
--- Whether the hunks of every file are wanted, and not only of those in a window.
M.wants_all = function()
  return false
end

local watched ---@type string? the session's id
local loaded = false
local stale, all_stale = {}, false
local newer = {} -- the files that were listed by themselves since the whole list was asked for
local needed = {} ---@type table<string, true> files that are about to be shown
-- The whole list can take seconds, and what is in a window does not wait for it.
local watching, listing_all, listing_some = task.lock(), task.lock(), task.lock()

--- The daemon's name for a buffer that it has.
---@return string?
function M.path_of(buffer)
  local document = documents.of_buffer(buffer)
  return document and (document.path or document.uri)
end

---@return table<string, integer> by path
function M.buffers()
  local buffers = {}
  for _, document in pairs(documents.all()) do
    buffers[document.path or document.uri] = document.buffer
  end
  return buffers
end

--- Whether a file's change can be shown as lines in it: it is not only to a mode, a link or bytes.
function M.has_lines(file)
  return file.status ~= "deleted" and not file.binary and file.stat.added + file.stat.removed > 0
end

--- Also while only a part of it is known.
function M.is_empty()
  return not loaded or #M.paths + #M.skipped + #M.notes == 0
end

local function in_windows()
  local paths = {}
  for _, window in ipairs(api.nvim_list_wins()) do
    paths[#paths + 1] = M.path_of(api.nvim_win_get_buf(window))
  end
  return paths
end

---@param paths? string[] nil for all
local function mark_stale(paths)
  local few = paths and vim.tbl_count(stale) + #paths <= MAX_PATHS
  all_stale = all_stale or not few
  for _, path in ipairs(few and paths or in_windows()) do
    stale[path] = true
  end
end

--- Nil if the session was left meanwhile.
local function list(params)
  local session_id = watched
  params.sessionId, params.committed = session_id, false
  local listed, failure = task.try(daemon.call, "changes.list", params)
  if failure then
    all_stale = true -- for the next update
    error(failure)
  end
  return session_id == watched and listed or nil
end

--- Replaces what is known of the files that the list covers.
local function take(listed, covers)
  local files, is_same = {}, true
  for _, file in ipairs(listed.items) do
    if covers(file.path) then
      is_same = is_same and M.files[file.path] ~= nil
      files[file.path], M.files[file.path] = true, file
    end
  end
  for _, path in ipairs(M.paths) do
    if covers(path) and not files[path] then
      is_same, M.files[path] = false, nil
    end
  end
  if not is_same then
    M.paths = vim.tbl_keys(M.files)
    table.sort(M.paths)
  end
  local skipped = {}
  for _, each in ipairs(M.skipped) do
    skipped[#skipped + 1] = not covers(each.path) and each or nil
  end
  for _, each in ipairs(listed.skipped) do
    skipped[#skipped + 1] = covers(each.path) and each or nil
  end
  table.sort(skipped, function(a, b) -- what may be lost comes first
    return a.minor == b.minor and a.path < b.path or not a.minor and b.minor == true
  end)
  M.skipped = skipped
end

--- The files whose hunks are wanted, and not known.
local function lacking(outdated)
  local wanted = vim.tbl_extend("force", needed, M.wants_all() and M.files or {})
  for _, path in ipairs(in_windows()) do
    wanted[path] = true
  end
  return vim.tbl_filter(function(path)
    return M.files[path] ~= nil and (outdated[path] or not M.hunks[path])
  end, vim.tbl_keys(wanted))
end

local function versions()
  return vim.tbl_map(api.nvim_buf_get_changedtick, M.buffers())
end

local function list_hunks(outdated)
  local paths, before = lacking(outdated), versions()
  local listed = not paths[1] and { items = {} } or list({ paths = paths, ownText = true })
  if not listed or not (paths[1] or next(outdated)) then
    return
  end
  local hunks, now = {}, versions()
  for _, file in ipairs(listed.items) do
    hunks[file.path] = file.hunks
  end
  for _, path in ipairs(paths) do
    hunks[path] = hunks[path] or {}
    if now[path] ~= before[path] then -- the user typed meanwhile: the old marks have moved along, and are nearer
      hunks[path] = M.hunks[path] or hunks[path]
      mark_stale({ path })
      M.update_soon()
    end
  end
  for path, known in pairs(M.hunks) do
    hunks[path] = hunks[path] or not outdated[path] and known or nil
  end
  M.hunks = hunks
  signal.emit("reviewed")
end

local function list_some()
  local asked = stale
  stale, newer = {}, vim.tbl_extend("force", newer, asked)
  local listed = watched and next(asked) and list({ paths = vim.tbl_keys(asked), brief = true })
  if listed then
    take(listed, function(path)
      return asked[path]
    end)
    signal.emit("files_changed", asked)
  end
  if watched then
    list_hunks(asked)
  end
end

local function list_all()
  if not (watched and all_stale) then
    return
  end
  all_stale, newer = false, {}
  local listed = list({ brief = true })
  if listed then
    take(listed, function(path)
      return not newer[path]
    end)
    M.notes, loaded = listed.notes or {}, true
    for path in pairs(M.hunks) do
      M.hunks[path] = newer[path] and M.hunks[path] or nil
    end
    signal.emit("files_changed")
    listing_some(list_some)
    signal.emit("reviewed")
  end
end

local function watch()
  local session = sessions.current
  if session and session.id ~= watched then
    daemon.call("changes.watch", { sessionId = session.id })
    watched = session.id
    mark_stale()
    if session ~= sessions.current then
      M.follow()
    end
  end
end

--- Lists what is stale, and the hunks that have come into view.
function M.update()
  watching(watch)
  task.background(listing_some, list_some)
  listing_all(list_all)
  listing_some(list_some)
end

M.update_soon = task.coalesced(PAUSE_MS, function()
  if daemon.state == "ready" then
    M.update()
  end
end)

--- A file's hunks. If they have to be listed, Neovim waits, so that keys typed ahead act on the right place.
function M.hunks_now(path)
  if M.files[path] and not M.hunks[path] and daemon.state == "ready" then
    needed[path] = true
    task.run(M.update)
    vim.wait(MAX_WAIT_MS, function()
      return M.hunks[path] ~= nil or not M.files[path]
    end, 1)
    needed[path] = nil
  end
  return M.hunks[path] or {}
end

--- Drops the review of a session that is no longer the current one.
function M.follow()
  if not watched or watched ~= (sessions.current and sessions.current.id) then
    if watched and daemon.state == "ready" then
      task.background(daemon.call, "changes.unwatch", { sessionId = watched })
    end
    watched, loaded, stale = nil, false, {}
    M.paths, M.files, M.hunks, M.skipped, M.notes = {}, {}, {}, {}, {}
    signal.emit("reviewed")
    M.update_soon()
  end
end

function M.start()
  daemon.listen("changes.stale", function(params)
    if params.sessionId == watched then
      mark_stale(params.paths)
      M.update_soon()
    end
  end)
  signal.on("connected", function()
    watched = nil
    M.update_soon()
  end)
  signal.on("switched", M.follow)
end

--- Neovim may only just have connected, or have yet to hear of an edit.
function M.look_again(path)
  mark_stale({ path })
  M.update()
end

return M
