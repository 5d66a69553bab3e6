--- Which session this editor is on, and what it knows of the others: their state and their open asks.
local Conversation = require("agentls.conversation")
local config = require("agentls.config")
local daemon = require("agentls.daemon")
local signal = require("agentls.signal")
local task = require("agentls.task")

local M = {}

local PAGE = 200

--- Where prompts go. Nil until the first prompt of a new session.
M.current = nil ---@type agentls.Conversation?
--- What the chat shows instead, while the user looks into a child.
M.child = nil ---@type agentls.Conversation?
--- The agent, model and mode that a new session would get.
M.defaults = {}
--- Whether a new session would get a worktree.
M.in_worktree = nil ---@type boolean?

local followed = {} ---@type table<string, agentls.Conversation>
local known = {} ---@type table<string, table> the protocol's Session by id
local asks = {} ---@type table<string, table[]> by the id of the root session
local chosen_for ---@type string? the workspace for which `current` was chosen
local choosing = task.lock() -- one choice of session at a time: two quick prompts must not each create their own

local function is_within(path, folder)
  return path == folder or vim.startswith(path, folder .. "/")
end

--- The folder that a new session would get.
function M.workspace()
  local folder = config.options.workspace()
  folder = vim.uv.fs_realpath(folder) or folder
  return chosen_for and is_within(folder, chosen_for) and chosen_for or folder
end

function M.shown()
  return M.child or M.current
end

---@return table? info, agentls.Conversation? session the latter if it is being followed
function M.lookup(id)
  return followed[id] and followed[id].info or known[id], followed[id]
end

--- The open asks of the current session and its children.
function M.asks()
  return M.current and asks[M.current.id] or {}
end

--- The other sessions of this workspace that wait for an answer.
function M.waiting_elsewhere()
  return vim.tbl_filter(function(info)
    return #(asks[info.id] or {}) > 0 and info.workspace == chosen_for and info.id ~= (M.current or {}).id
  end, vim.tbl_values(known))
end

--- Loads the page before the oldest message held, or at first the newest one.
function M.load_page(session)
  local include = { "notice", "artifact" }
  local params = { sessionId = session.id, order = "desc", limit = PAGE, cursor = session.earlier, include = include }
  session:add_page(daemon.call("session.messages", params))
  signal.emit("changed")
end

--- Catches up, the first time and after a lost connection, and goes live.
local function subscribe(session)
  if not session.seq then
    M.load_page(session)
    -- Newer than the page, but taking the events in between a second time changes nothing.
    session.inbox = daemon.call("input.list", { sessionId = session.id }).items
  end
  daemon.call("session.subscribe", { sessionId = session.id, afterSeq = session.seq })
  session.info = daemon.call("session.get", { sessionId = session.id })
  signal.emit("changed")
end

local function follow(info)
  local session = followed[info.id] or Conversation.new(info)
  followed[info.id] = session
  if not session.seq then
    subscribe(session)
  end
  return session
end

local function unfollow(id)
  known[id], followed[id] = followed[id].info, nil
  if daemon.state == "ready" then
    task.background(daemon.call, "session.unsubscribe", { sessionId = id })
  end
end

--- Children are followed while they work, so that the chat can say what each is doing.
local function load_children(parent)
  local cursor
  repeat
    local page = daemon.call("session.list", { parentId = parent.id, cursor = cursor, limit = 1000 })
    for _, info in ipairs(page.items) do
      known[info.id] = info
      if info.status ~= "idle" and followed[parent.id] then
        follow(info)
      end
    end
    cursor = page.nextCursor
  until not cursor
  signal.emit("changed")
end

--- Makes a session the current one; with nil, the next prompt starts a new one.
function M.switch(info)
  for id in pairs(followed) do
    unfollow(id)
  end
  chosen_for, M.child, M.in_worktree = M.workspace(), nil, nil
  local session = info and Conversation.new(info)
  M.current = session
  signal.emit("switched")
  if session then
    followed[session.id] = session
    subscribe(session)
    load_children(session)
    M.defaults = task.try(daemon.call, "session.defaults", { workspace = chosen_for }) or {}
  else
    M.defaults = daemon.call("session.defaults", { workspace = chosen_for })
  end
  signal.emit("changed")
end

function M.switch_to(id)
  M.switch(daemon.call("session.get", { sessionId = id }))
end

--- Shows a child of the shown session, or with its parent's id goes back up.
function M.visit(id)
  local session = follow(M.lookup(id) or daemon.call("session.get", { sessionId = id }))
  M.child = session ~= M.current and session or nil
  signal.emit("switched")
  load_children(session)
end

--- Connects, and in a workspace that this editor is new to, takes up its latest session.
---@return agentls.Conversation?
function M.resume_latest()
  choosing(function()
    daemon.connect()
    if chosen_for ~= M.workspace() then
      local latest = daemon.call("session.list", { workspace = M.workspace(), limit = 1 }).items[1]
      M.switch(latest)
    end
  end)
  return M.current
end

--- Leaves the current session, so that the next prompt starts a new one.
---@param in_worktree? boolean
function M.start_over(in_worktree)
  choosing(function()
    M.switch(nil)
    M.in_worktree = in_worktree
    signal.emit("changed")
  end)
end

--- Starts a session, with these settings, and makes it the current one.
function M.create(settings)
  local params = vim.tbl_extend("force", settings, { workspace = M.workspace(), worktree = M.in_worktree })
  M.switch(daemon.call("session.create", params))
end

--- The open session, if a prompt's mentions are of its worktree's files.
---@return string?
function M.worktree_session()
  local info = M.current and M.lookup(M.current.id)
  return info and info.worktree and info.id or nil
end

--- Where a session's files are.
function M.folder(info)
  return info.worktree and info.worktree.folder or info.workspace
end

function M.current_or_new()
  M.resume_latest()
  choosing(function()
    if not M.current then
      M.create({})
    end
  end)
  return assert(M.current)
end

function M.current_or_fail()
  return M.resume_latest() or task.fail("There is no session yet. Start one with :Agent.")
end

local function set_asks(id, open)
  local before = {}
  for _, ask in ipairs(asks[id] or {}) do
    before[ask.id] = true
  end
  asks[id] = open
  for _, ask in ipairs(open) do
    local info = M.lookup(id)
    if not before[ask.id] and info and info.workspace == M.workspace() then
      signal.emit("asked", ask)
    end
  end
end

function M.close_ask(session_id, ask_id)
  asks[session_id] = vim.tbl_filter(function(ask)
    return ask.id ~= ask_id
  end, asks[session_id] or {})
  signal.emit("changed")
end

local function on_changed(params)
  local info = params.session
  known[info.id] = not params.deleted and info or nil
  if followed[info.id] then
    followed[info.id].info = info
  end
  set_asks(info.id, not params.deleted and not info.parentId and params.asks or {})
  if params.deleted and M.current and M.current.id == info.id then
    task.background(M.switch, nil)
  end
  signal.emit("changed")
end

local function on_event(event)
  local session = followed[event.sessionId]
  if not session or not session:apply_event(event) then
    return
  end
  if event.type == "tool.delegated" then
    for _, id in ipairs(event.data.children) do
      if not followed[id] then
        task.background(function()
          follow(daemon.call("session.get", { sessionId = id }))
        end)
      end
    end
  end
  signal.emit("event", event)
  signal.emit("changed")
end

local function on_delta(delta)
  local session = followed[delta.sessionId]
  if session then
    session:apply_delta(delta)
    if session == M.shown() then
      signal.emit("streamed")
    end
  end
end

local function catch_up()
  local held = vim.tbl_filter(function(session)
    return session.seq ~= nil
  end, vim.tbl_values(followed))
  daemon.call("session.watch")
  local open = {}
  for _, ask in ipairs(daemon.call("ask.list").items) do
    open[ask.sessionId] = vim.list_extend(open[ask.sessionId] or {}, { ask })
  end
  asks = open
  for _, id in ipairs(vim.tbl_keys(open)) do
    known[id] = task.try(daemon.call, "session.get", { sessionId = id })
    for _, ask in ipairs(known[id] and known[id].workspace == M.workspace() and asks[id] or {}) do
      signal.emit("asked", ask)
    end
  end
  for _, session in ipairs(held) do
    local _, failure = task.try(subscribe, session)
    if failure and failure.type == "session.not-found" and session == M.current then
      M.switch(nil)
    end
  end
  signal.emit("changed")
end

function M.start()
  daemon.listen("session.changed", on_changed)
  daemon.listen("session.event", on_event)
  daemon.listen("session.delta", on_delta)
  signal.on("connected", function()
    task.background(catch_up)
  end)
end

return M
